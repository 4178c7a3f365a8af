package batch

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

// RankerSpans is the Capacity.Spans of a ranker's attention: a candidate sees some events, and itself.
const RankerSpans = 2

// Candidate is an item that a ranker is asked about.
type Candidate struct {
	Item    int32
	Seen    int32   // how many of the sequence's events it follows: all of them, except in training
	Time    int64   // when it is asked about
	Context []int32 // a value of each context, or −1
}

// Rows counts the events that are not cached, and the candidates.
func (s *Sequence) Rows() int { return len(s.Items) - s.Cached + len(s.Appended) }

// rankerInputs is what a ranker has besides the Inputs of every model.
type rankerInputs struct {
	training bool
	// These are kept to be reused.
	features [][]int32
	targets  []int32
	spans    []kernels.Span
}

// DeclareRanker adds the inputs of a ranker with so many contexts. In training a
// candidate may follow any event. Otherwise it follows all, and the mask allows a cache.
func (in *Inputs) DeclareRanker(b *graph.Builder, contexts int, training bool) {
	in.ranker = &rankerInputs{training: training}
	for feature := range arch.FirstContextFeature + contexts {
		in.Features = append(in.Features, b.Input(fmt.Sprint("feature ", feature), kernels.I32, in.Items.Cols))
	}
}

// mask lets an event see those up to itself, and a candidate the events that it follows and itself.
func (r *rankerInputs) mask(count int, sequence func(i int) *Sequence) kernels.Mask {
	r.targets, r.spans = r.targets[:0], r.spans[:0]
	if !r.training {
		for i := range count {
			r.targets = append(r.targets, int32(len(sequence(i).Appended)))
		}
		return kernels.Mask{Causal: true, Targets: r.targets}
	}
	for i := range count {
		s := sequence(i)
		for row := range int32(s.Rows()) {
			seen := row
			if candidate := int(row) - len(s.Items); candidate >= 0 {
				seen = s.Appended[candidate].Seen
			}
			r.spans = append(r.spans, kernels.Span{End: seen}, kernels.Span{Start: row, End: row + 1})
		}
	}
	return kernels.Mask{Spans: r.spans}
}

// open readies the features of so many rows for write.
func (r *rankerInputs) open(plan *graph.Plan, features []*graph.Value, rows int) {
	r.features = r.features[:0]
	for _, feature := range features {
		r.features = append(r.features, graph.Fill[int32](plan, feature, rows))
	}
}

// write fills the plan's rows from row on with a sequence's events from the first on, and then its
// candidates. An event's row depends on nothing later, and a candidate's holds no action.
func (r *rankerInputs) write(s *Sequence, first, row int, items, positions []int32) {
	put := func(item, position, action int32, time int64, context []int32) {
		items[row], positions[row] = item+arch.FirstItemRow, position
		r.features[arch.ActionFeature][row], r.features[arch.GapFeature][row] = action, arch.NoGapRow
		if position > 0 {
			r.features[arch.GapFeature][row] = arch.GapRow(time - s.Times[position-1])
		}
		for i, ids := range r.features[arch.FirstContextFeature:] {
			if ids[row] = -1; context != nil {
				ids[row] = context[i]
			}
		}
		row++
	}
	for i := first; i < len(s.Items); i++ {
		put(s.Items[i], int32(i), s.Actions[i]+arch.FirstActionRow, s.Times[i], nil)
	}
	for _, candidate := range s.Appended {
		put(candidate.Item, candidate.Seen, arch.CandidateRow, candidate.Time, candidate.Context)
	}
}
