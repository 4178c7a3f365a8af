package features

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// layout is how a kind of model lays sequences out in rows.
type layout interface {
	// spans is the attention's Capacity.Spans, and lookahead is [Spec.Lookahead].
	spans() int
	lookahead() int
	declare(b *graph.Builder, in *Inputs)
	// begin readies a batch of so many rows for write, and returns its mask.
	begin(plan *graph.Plan, in *Inputs, rows, count int, sequence func(i int) *Sequence) kernels.Mask
	// write fills a sequence's rows from start on. It is called from several goroutines.
	write(s *Sequence, start int, to columns)
}

// columns are the inputs that every model has, for all rows of a batch.
type columns struct {
	items, positions     []int32
	keyTimes, queryTimes []int64
}

func (s *Spec) layout(training bool) layout {
	if s.Schema != nil {
		return &candidateRows{contexts: len(s.Schema.Contexts), training: training}
	}
	if s.Actions != nil {
		return &actedRows{}
	}
	return eventRows{}
}

// Lookahead is how many later events a row is valid only with, and so how many of a history's last cannot be cached.
func (s *Spec) Lookahead() int { return s.layout(false).lookahead() }

// Attention is the capacity of a plan's schedule, with or without gradients.
func (s *Spec) Attention(c Capacity, training bool) kernels.Capacity {
	capacity := kernels.Capacity{Sequences: c.Sequences, Queries: c.Rows, Keys: c.Rows, Backward: training, Spans: s.layout(training).spans()}
	if training && s.Schema == nil { // a row is an event
		capacity.Longest, capacity.LongestQueries = s.MaxLen, s.MaxLen
	}
	return capacity
}

// eventRows gives each event a row, which predicts the next.
type eventRows struct{}

func (eventRows) spans() int { return 0 }

// In the paper's model a row reads the next event's time, so the last depends on the request's.
// Any retrieval model needs that row afresh, to answer from.
func (eventRows) lookahead() int { return 1 }

func (eventRows) declare(*graph.Builder, *Inputs) {}

func (eventRows) begin(*graph.Plan, *Inputs, int, int, func(i int) *Sequence) kernels.Mask {
	return kernels.Mask{Causal: true}
}

// firstPositions count from 0. Copying them is several times as fast as counting.
var firstPositions = func() (positions [1024]int32) {
	for i := range positions {
		positions[i] = int32(i)
	}
	return positions
}()

func (eventRows) write(s *Sequence, start int, to columns) {
	stop := start + s.Rows()
	TableRows(to.items[start:stop], s.Items[s.Cached:])
	positions := to.positions[start:stop]
	for i := copy(positions, firstPositions[min(s.Cached, len(firstPositions)):]); i < len(positions); i++ {
		positions[i] = int32(s.Cached + i)
	}
	// A row's query is timed at the event that it predicts.
	copy(to.keyTimes[start:stop], s.Times[s.Cached:])
	copy(to.queryTimes[start:stop], s.Times[s.Cached+1:])
	to.queryTimes[stop-1] = s.Now
}
