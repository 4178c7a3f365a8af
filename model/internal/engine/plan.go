package engine

import (
	"io"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/modelfile"
)

// planKey is all that a plan is fixed to.
type planKey struct {
	mode    Mode
	scoring int
	cached  bool
	apart   bool // whether any query is
	masked  bool
	features.Capacity
	excluded, terms, boosts, candidates, top int
}

// plan answers a batch of queries.
type plan struct {
	*graph.Plan
	tokens *features.Inputs // nil if it runs no network
	head   head
}

// head is the part of a plan that depends on its mode. Its constructor runs the network on the tokens.
type head interface {
	// fill sets the head's inputs. each, unless nil, is then called with every
	// query's index and first row, perhaps from several goroutines.
	fill(plan *graph.Plan, queries []*Query) (each func(query, firstRow int))
	// collect gives the queries their answers, in memory of their own.
	collect(plan *graph.Plan, queries []*Query)
}

// noInputs is the fill of a head that has none.
type noInputs struct{}

func (noInputs) fill(*graph.Plan, []*Query) func(query, firstRow int) { return nil }

// fewRows is the most rows that cost a GPU less to carry through the last block than to
// drop before its attention, which takes more launches and a second schedule.
const fewRows = 1024

// declaration is a plan's graph while it is built.
type declaration struct {
	planKey
	*Version
	info        kernels.Info
	scheduleLen func(kernels.Capacity) int
	writeCache  func(b *graph.Builder, k, v, times *graph.Value) layers.Cache // optional, for a plan without a cache

	b        *graph.Builder
	capacity kernels.Capacity
	tokens   *features.Inputs
}

func (e *Engine) declaration(v *Version, key planKey) *declaration {
	return &declaration{planKey: key, Version: v, info: e.info, scheduleLen: e.lease.Device.ScheduleLen}
}

func (d *declaration) declare() *plan {
	d.b, d.capacity = graph.NewBuilder(d.info), d.Features.Attention(d.Capacity, false)
	if d.mode == SimilarMode {
		return &plan{head: d.heads[d.mode](d)}
	}
	longest := d.Shape.MaxLen
	if d.mode == TasksMode {
		longest += d.candidates
	}
	if d.cached {
		d.capacity.Longest, d.capacity.PageSize, d.capacity.CacheRows = longest, features.PageSize, d.layout.pages*features.PageSize
		d.capacity.Pages = min(d.Sequences*features.PagesFor(d.Shape.MaxLen), d.layout.pages)
	}
	d.tokens = d.Features.Declare(d.b, d.capacity, d.scheduleLen(d.capacity))
	if d.tokens.Remember = d.writeCache; d.cached {
		d.tokens.Remember = layers.Remember(d.layout.layers, d.tokens.DeclarePlaces(d.b))
	}
	return &plan{tokens: d.tokens, head: d.heads[d.mode](d)}
}

// encode runs the network, for up to so many rows that queries are answered from.
func (d *declaration) encode(rows int) *graph.Value {
	wanted := d.tokens.DeclareWanted(d.b, rows)
	if 2*rows < d.Rows && (d.Rows > fewRows || onHost(d.info)) {
		d.tokens.NarrowLastBlock(d.b, d.capacity, d.scheduleLen)
	}
	return d.network.Encode(d.b, d.tokens.Tokens, wanted)
}

func (e *Engine) newPlan(v *Version, key planKey) (p *plan, err error) {
	d := e.declaration(v, key)
	p = d.declare()
	p.Plan, err = d.b.Lower(e.arena)
	return p, err
}

func (p *plan) fill(device kernels.Device, queries []*Query) error {
	if err := p.BeginFill(); err != nil {
		return err
	}
	each := p.head.fill(p.Plan, queries)
	if p.tokens == nil {
		return nil
	}
	return p.tokens.Fill(device, p.Plan, len(queries), func(i int) *features.Sequence { return &queries[i].Sequence }, each)
}

// WriteDOT draws the graph that recommends, or ranks, for one user on a GPU.
func WriteDOT(w io.Writer, file *modelfile.File) error {
	capacity, v := features.CapacityFor(file.Shape.MaxLen, 1), newVersion(&file.Contents, file.Network())
	d := declaration{
		planKey: planKey{mode: TopKMode, Capacity: capacity, excluded: capacity.Rows, top: 10, candidates: capacity.Rows}, Version: v,
		info: kernels.Info{Float: kernels.BF16}, scheduleLen: func(kernels.Capacity) int { return 1 },
	}
	if v.heads[d.mode] == nil {
		d.mode = v.plainest
	}
	d.catalogue.units = kernels.Tensor{Type: d.info.Float, Rows: arch.FirstItemRow + file.Vocabulary.Len(), Cols: file.Shape.Dim}
	d.declare()
	return d.b.WriteDOT(w)
}
