// Package batch packs histories end to end into the inputs of a plan.
package batch

import (
	"cmp"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

// minRows lets one plan serve all short batches.
const minRows = 256

// Sequence is what a model reads of one user, oldest first.
type Sequence struct {
	Items []int32 // numbered from 0
	Times []int64 // Unix seconds
	Now   int64   // when the next event happens

	// For a ranker.
	Actions  []int32     // of each event, or −1 where it is not given
	Appended []Candidate // a row each, after those of the events

	Paging
}

// Newest returns the last maxLen events.
func (s Sequence) Newest(maxLen int) Sequence {
	first := max(len(s.Items)-maxLen, 0)
	s.Items, s.Times, s.Actions = s.Items[first:], s.Times[first:], s.Actions[min(first, len(s.Actions)):]
	return s
}

// Capacity is the most that a plan takes.
type Capacity struct{ Rows, Sequences int }

// CapacityFor rounds a batch's size up.
func CapacityFor(rows, sequences int) Capacity {
	return Capacity{Rows: graph.Capacity(max(rows, minRows)), Sequences: graph.Capacity(sequences)}
}

// Attention is the capacity of a plan's schedule, with or without gradients.
func (c Capacity) Attention(backward bool) kernels.Capacity {
	return kernels.Capacity{Sequences: c.Sequences, Queries: c.Rows, Keys: c.Rows, Backward: backward}
}

// Inputs are the values of a plan that describe its tokens.
type Inputs struct {
	layers.Tokens
	offsets []int32       // kept to be reused
	ranker  *rankerInputs // nil for a retrieval model
	paged   *pageInputs   // nil without a cache
	wanted  *wantedRows   // nil in training
}

// Declare adds the inputs to a graph. scheduleLen is the device's, for this capacity.
func Declare(b *graph.Builder, capacity kernels.Capacity, scheduleLen int) *Inputs {
	in, rows := &Inputs{}, capacity.Queries
	in.Live = b.Input("tokens", kernels.I32, 1)
	in.Schedule = layers.NewSchedule(b, "schedule", capacity, scheduleLen)
	in.Items = b.Input("items", kernels.I32, rows)
	in.Positions = b.Input("positions", kernels.I32, rows)
	in.KeyTimes = b.Input("times", kernels.I64, rows)
	in.QueryTimes = b.Input("next times", kernels.I64, rows)
	return in
}

// Fill packs count sequences. It calls each, if given, perhaps from several goroutines, with
// every sequence's index and first row, for the caller to fill inputs of its own.
func (in *Inputs) Fill(device kernels.Device, plan *graph.Plan, count int, sequence func(i int) *Sequence, each func(i, firstRow int)) error {
	in.offsets = append(in.offsets[:0], 0)
	rows := 0
	for i := range count {
		rows += sequence(i).Rows()
		in.offsets = append(in.offsets, int32(rows))
	}
	causal := kernels.Batch{Queries: kernels.Slots{Offsets: in.offsets}, Mask: kernels.Mask{Causal: true}}
	if in.ranker != nil {
		causal.Mask = in.ranker.mask(count, sequence)
		in.ranker.open(plan, in.Features, rows)
	}
	if in.paged != nil {
		causal.Pages = in.paged.fill(plan, in.offsets, sequence)
	}
	graph.Fill[int32](plan, in.Live, 1)[0] = int32(rows)

	items, positions := graph.Fill[int32](plan, in.Items, rows), graph.Fill[int32](plan, in.Positions, rows)
	keyTimes, queryTimes := graph.Fill[int64](plan, in.KeyTimes, rows), graph.Fill[int64](plan, in.QueryTimes, rows)
	const perRow = 8 * time.Nanosecond
	var scheduleErr, wantedErr error
	spread.Ranges(count, time.Duration(rows)*perRow, func(first, end int) {
		// Each schedule goes with one range, and so is planned beside the others.
		if first == 0 {
			scheduleErr = in.Schedule.Fill(device, plan, causal)
		}
		if end == count && in.wanted != nil {
			wantedErr = in.wanted.fill(device, plan, causal, sequence)
		}
		for i := first; i < end; i++ {
			s, start, stop := sequence(i), in.offsets[i], in.offsets[i+1]
			if each != nil {
				each(i, int(start))
			}
			if in.ranker != nil {
				in.ranker.write(s, s.Cached, int(start), items, positions)
				continue
			}
			TableRows(items[start:stop], s.Items[s.Cached:])
			for position := range stop - start {
				positions[start+position] = int32(s.Cached) + position
			}
			// A row's query is timed at the event that it predicts.
			copy(keyTimes[start:stop], s.Times[s.Cached:])
			copy(queryTimes[start:stop], s.Times[s.Cached+1:])
			queryTimes[stop-1] = s.Now
		}
	})
	return cmp.Or(scheduleErr, wantedErr)
}

// TableRows writes the item table's row for each of items.
func TableRows(rows, items []int32) {
	for i, item := range items {
		rows[i] = item + arch.FirstItemRow
	}
}
