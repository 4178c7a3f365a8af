package core

import (
	"io"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
)

type searchMode uint8

const (
	topKMode searchMode = iota
	rankMode
)

// searchKey is all that a search plan is fixed to.
type searchKey struct {
	mode searchMode
	batch.Capacity
	excluded, top int
}

// searchPlan encodes users and searches the catalogue for them.
type searchPlan struct {
	*graph.Plan
	tokens      *batch.Inputs
	last        layers.Selection
	search      layers.Search
	ids, scores *graph.Value // in topKMode
	targets     *graph.Value // in rankMode
	ranks       *graph.Value
}

func declareSearch(b *graph.Builder, network *arch.Network, unitItems kernels.Tensor, key searchKey, scheduleLen int) *searchPlan {
	p := &searchPlan{
		last: layers.Selection{Live: b.Input("users", kernels.I32, 1), Rows: b.Input("last rows", kernels.I32, key.Sequences)},
		search: layers.Search{
			Items: b.External("unit items", unitItems), First: arch.FirstItemRow,
			ExcludedOffsets: b.Input("excluded offsets", kernels.I32, key.Sequences+1),
		},
	}
	if key.mode == rankMode {
		p.targets = b.Input("targets", kernels.I32, key.Sequences)
	}
	p.tokens = batch.Declare(b, key.Attention(false), scheduleLen)
	p.search.Excluded = b.Input("excluded", kernels.I32, key.excluded)

	users := network.Encode(b, p.tokens.Tokens, &p.last)
	if key.mode == rankMode {
		p.ranks = p.search.Rank(b, users, p.targets)
		b.Output(p.ranks)
	} else {
		p.ids, p.scores = p.search.TopK(b, users, key.top)
		b.Output(p.ids, p.scores)
	}
	return p
}

func (e *Engine) newSearchPlan(key searchKey) (plan *searchPlan, err error) {
	b := graph.NewBuilder(e.info)
	plan = declareSearch(b, e.network, e.unitItems, key, e.lease.Device.ScheduleLen(key.Attention(false)))
	plan.Plan, err = b.Lower(e.arena)
	return plan, err
}

func (p *searchPlan) fill(device kernels.Device, queries []Query, items int) error {
	graph.Fill[int32](p.Plan, p.last.Live, 1)[0] = int32(len(queries))
	offsets := graph.Fill[int32](p.Plan, p.search.ExcludedOffsets, p.search.ExcludedOffsets.Cols)
	total := 0
	for i := range offsets {
		offsets[i] = int32(total)
		if i < len(queries) {
			total += queries[i].exclusions(items)
		}
	}
	if p.targets != nil {
		targets := graph.Fill[int32](p.Plan, p.targets, len(queries))
		for i := range queries {
			targets[i] = queries[i].Target + arch.FirstItemRow
		}
	}
	excluded, last := graph.Fill[int32](p.Plan, p.search.Excluded, total), graph.Fill[int32](p.Plan, p.last.Rows, len(queries))
	return p.tokens.Fill(device, p.Plan, len(queries), func(i int) *batch.Sequence { return &queries[i].Sequence }, func(i, firstRow int) {
		last[i] = int32(firstRow + len(queries[i].Items) - 1)
		queries[i].writeExclusions(excluded[offsets[i]:offsets[i+1]], items)
	})
}

// WriteDOT draws the graph that recommends for one user on a GPU.
func (s *Snapshot) WriteDOT(w io.Writer) error {
	const top = 10
	b := graph.NewBuilder(kernels.Info{Float: kernels.BF16})
	network, capacity := s.Network(), batch.CapacityFor(s.contents.Config.MaxLen, 1)
	shape := network.Items.Shape()
	unitItems := kernels.Tensor{Type: b.Float(), Rows: shape[0], Cols: shape[1]}
	declareSearch(b, network, unitItems, searchKey{topKMode, capacity, capacity.Rows, top}, 1)
	return b.WriteDOT(w)
}
