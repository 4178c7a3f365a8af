package features

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

// Candidate is an item that a ranker is asked about.
type Candidate struct {
	Item    int32   // Unknown has the padding row, which says as little as an item that is seldom trained
	Seen    int32   // how many of the sequence's events it follows: all of them, except in training
	Time    int64   // when it is asked about
	Context []int32 // a value of each context, or Unknown
}

// candidateRows is a ranker's layout: a row for each event, and then one for each candidate.
type candidateRows struct {
	contexts int
	// In training a candidate may follow any event. Otherwise it follows all, and the mask allows a cache.
	training bool
	// These are kept to be reused.
	features [][]int32
	targets  []int32
	ranges   []kernels.Span
}

// A candidate sees some events, and itself.
func (*candidateRows) spans() int { return 2 }

func (*candidateRows) lookahead() int { return 0 }

func (r *candidateRows) declare(b *graph.Builder, in *Inputs) {
	for feature := range arch.FirstContextFeature + r.contexts {
		in.Features = append(in.Features, b.Input(fmt.Sprint("feature ", feature), kernels.I32, in.Items.Cols))
	}
}

func (r *candidateRows) begin(plan *graph.Plan, in *Inputs, rows, count int, sequence func(i int) *Sequence) kernels.Mask {
	r.features = r.features[:0]
	for _, feature := range in.Features {
		r.features = append(r.features, graph.Fill[int32](plan, feature, rows))
	}
	return r.mask(count, sequence)
}

// mask lets an event see those up to itself, and a candidate the events that it follows and itself.
func (r *candidateRows) mask(count int, sequence func(i int) *Sequence) kernels.Mask {
	r.targets, r.ranges = r.targets[:0], r.ranges[:0]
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
			r.ranges = append(r.ranges, kernels.Span{End: seen}, kernels.Span{Start: row, End: row + 1})
		}
	}
	return kernels.Mask{Spans: r.ranges}
}

// An event's row depends on nothing later, and a candidate's holds no action.
func (r *candidateRows) write(s *Sequence, row int, to columns) {
	put := func(item, position, action int32, time int64, context []int32) {
		to.items[row], to.positions[row] = item+arch.FirstItemRow, position
		r.features[arch.ActionFeature][row], r.features[arch.GapFeature][row] = action, arch.NoGapRow
		if position > 0 {
			r.features[arch.GapFeature][row] = arch.GapRow(time - s.Times[position-1])
		}
		for i, ids := range r.features[arch.FirstContextFeature:] {
			if ids[row] = Unknown; context != nil {
				ids[row] = context[i]
			}
		}
		row++
	}
	for i := s.Cached; i < len(s.Items); i++ {
		put(s.Items[i], int32(i), s.Actions[i]+arch.FirstActionRow, s.Times[i], nil)
	}
	for _, candidate := range s.Appended {
		put(candidate.Item, candidate.Seen, arch.CandidateRow, candidate.Time, candidate.Context)
	}
}
