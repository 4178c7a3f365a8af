package features

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

// minRows lets one plan serve all short batches.
const minRows = 256

// Capacity is the most that a plan takes.
type Capacity struct{ Rows, Sequences int }

// CapacityFor rounds a batch's size up.
func CapacityFor(rows, sequences int) Capacity {
	return Capacity{Rows: graph.Capacity(max(rows, minRows)), Sequences: graph.Capacity(sequences)}
}

// Inputs are the values of a plan that describe its tokens.
type Inputs struct {
	layers.Tokens
	offsets []int32 // kept to be reused
	layout  layout
	paged   *pageInputs // nil without a cache
	wanted  *wantedRows // nil in training
}

// Declare adds the inputs to a graph. scheduleLen is the device's, for this capacity.
func (s *Spec) Declare(b *graph.Builder, capacity kernels.Capacity, scheduleLen int) *Inputs {
	in, rows := &Inputs{layout: s.layout(capacity.Backward)}, capacity.Queries
	in.Live = b.Input("tokens", kernels.I32, 1)
	in.Schedule = layers.NewSchedule(b, "schedule", capacity, scheduleLen)
	in.Items = b.Input("items", kernels.I32, rows)
	in.Positions = b.Input("positions", kernels.I32, rows)
	in.KeyTimes = b.Input("times", kernels.I64, rows)
	in.QueryTimes = b.Input("next times", kernels.I64, rows)
	in.layout.declare(b, in)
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
	causal := kernels.Batch{Queries: kernels.Slots{Offsets: in.offsets}, Mask: in.layout.begin(plan, in, rows, count, sequence)}
	if in.paged != nil {
		causal.Pages = in.paged.fill(plan, in.offsets, sequence)
	}
	graph.Fill[int32](plan, in.Live, 1)[0] = int32(rows)

	to := columns{
		items: graph.Fill[int32](plan, in.Items, rows), positions: graph.Fill[int32](plan, in.Positions, rows),
		keyTimes: graph.Fill[int64](plan, in.KeyTimes, rows), queryTimes: graph.Fill[int64](plan, in.QueryTimes, rows),
	}
	const perRow = 8 * time.Nanosecond
	var scheduleErr, wantedErr error
	var wantedTaken atomic.Bool
	spread.Ranges(count, time.Duration(rows)*perRow, func(first, end int) {
		// The schedules are the longest pieces, so the first two ranges begin with them.
		if first == 0 {
			scheduleErr = in.Schedule.Fill(device, plan, causal)
		}
		if in.wanted != nil && (first > 0 || end == count) && !wantedTaken.Swap(true) {
			wantedErr = in.wanted.fill(device, plan, causal, sequence)
		}
		for i := first; i < end; i++ {
			if each != nil {
				each(i, int(in.offsets[i]))
			}
			in.layout.write(sequence(i), int(in.offsets[i]), to)
		}
	})
	return cmp.Or(scheduleErr, wantedErr)
}

// TableRows writes the item table's row for each of items.
func TableRows(rows, items []int32) {
	rows = rows[:len(items)]
	for ; len(items) >= 4; rows, items = rows[4:], items[4:] { // the loop itself would cost more than an item
		to, from := (*[4]int32)(rows), (*[4]int32)(items)
		to[0], to[1], to[2], to[3] = from[0]+arch.FirstItemRow, from[1]+arch.FirstItemRow, from[2]+arch.FirstItemRow, from[3]+arch.FirstItemRow
	}
	for i, item := range items {
		rows[i] = item + arch.FirstItemRow
	}
}
