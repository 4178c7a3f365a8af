package core

import (
	"io"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
)

// planKey is all that a plan is fixed to.
type planKey struct {
	mode Mode
	batch.Capacity
	excluded, candidates, top int
}

// plan answers a chunk of queries.
type plan struct {
	*graph.Plan
	tokens *batch.Inputs
	head   head
}

// head is the part of a plan that depends on its mode. Its constructor runs the network on the tokens.
type head interface {
	// fill sets the head's inputs. each is then called with every
	// query's index and first row, perhaps from several goroutines.
	fill(plan *graph.Plan, queries []*Query) (each func(query, firstRow int))
	// collect gives the queries their answers, in memory of their own.
	collect(plan *graph.Plan, queries []*Query)
}

// declaration is what a head is built from.
type declaration struct {
	planKey
	b         *graph.Builder
	network   *arch.Network
	catalogue layers.Catalogue
	signals   *arch.Signals
	tokens    *batch.Inputs
}

func (d *declaration) declare(scheduleLen func(kernels.Capacity) int) *plan {
	capacity := d.Attention(false)
	if d.mode == TasksMode {
		capacity.Spans = batch.RankerSpans
	}
	d.tokens = batch.Declare(d.b, capacity, scheduleLen(capacity))
	p := &plan{tokens: d.tokens}
	switch d.mode {
	case ScoreMode:
		p.head = newScoreHead(d)
	case EmbedMode:
		p.head = newEmbedHead(d)
	case TasksMode:
		p.head = newTaskHead(d)
	default:
		p.head = newSearchHead(d)
	}
	return p
}

func (e *Engine) newPlan(v *Version, key planKey) (p *plan, err error) {
	d := declaration{planKey: key, b: graph.NewBuilder(e.info), network: v.network, catalogue: v.catalogue, signals: v.Contents.Signals}
	p = d.declare(e.lease.Device.ScheduleLen)
	p.Plan, err = d.b.Lower(e.arena)
	return p, err
}

func (p *plan) fill(device kernels.Device, queries []*Query) error {
	return p.tokens.Fill(device, p.Plan, len(queries), func(i int) *batch.Sequence { return &queries[i].Sequence }, p.head.fill(p.Plan, queries))
}

// WriteDOT draws the graph that recommends, or ranks, for one user on a GPU.
func (s *Snapshot) WriteDOT(w io.Writer) error {
	capacity := batch.CapacityFor(s.contents.Config.MaxLen, 1)
	d := declaration{
		planKey: planKey{mode: TopKMode, Capacity: capacity, excluded: capacity.Rows, top: 10},
		b:       graph.NewBuilder(kernels.Info{Float: kernels.BF16}), network: s.Network(),
	}
	if d.signals = s.contents.Signals; d.signals != nil {
		d.mode, d.candidates = TasksMode, capacity.Rows
	}
	shape := d.network.Items.Shape()
	d.catalogue.Units = kernels.Tensor{Type: d.b.Float(), Rows: shape[0], Cols: shape[1]}
	d.declare(func(kernels.Capacity) int { return 1 })
	return d.b.WriteDOT(w)
}
