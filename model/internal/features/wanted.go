package features

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// wantedRows selects the rows that a request is answered from: a
// sequence's appended candidates or, if it has none, its last event.
type wantedRows struct {
	layers.Selection
	offsets []int32 // kept to be reused
}

// DeclareWanted adds the inputs that select up to so many wanted rows.
func (in *Inputs) DeclareWanted(b *graph.Builder, rows int) *layers.Selection {
	in.wanted = &wantedRows{Selection: layers.Selection{Live: b.Input("wanted", kernels.I32, 1), Rows: b.Input("wanted rows", kernels.I32, rows)}}
	return &in.wanted.Selection
}

// NarrowLastBlock makes the wanted rows the only queries of the last block. capacity is that of Declare.
func (in *Inputs) NarrowLastBlock(b *graph.Builder, capacity kernels.Capacity, scheduleLen func(kernels.Capacity) int) {
	capacity.Queries = in.wanted.Rows.Cols
	narrow := in.Sequences
	narrow.Schedule = layers.NewSchedule(b, "last schedule", capacity, scheduleLen(capacity))
	narrow.QueryTimes = b.Input("now", kernels.I64, capacity.Queries)
	in.wanted.Attention = &narrow
}

// fill takes the batch of all rows.
func (w *wantedRows) fill(device kernels.Device, plan *graph.Plan, all kernels.Batch, sequence func(i int) *Sequence) error {
	ends := all.Queries.Offsets[1:]
	w.offsets = append(w.offsets[:0], 0)
	for i := range ends {
		w.offsets = append(w.offsets, w.offsets[i]+int32(max(len(sequence(i).Appended), 1)))
	}
	total := w.offsets[len(ends)]
	graph.Fill[int32](plan, w.Live, 1)[0] = total
	rows := graph.Fill[int32](plan, w.Rows, int(total))
	for i, end := range ends {
		for place := w.offsets[i]; place < w.offsets[i+1]; place++ {
			rows[place] = end - (w.offsets[i+1] - place)
		}
	}
	if w.Attention == nil {
		return nil
	}
	times := graph.Fill[int64](plan, w.Attention.QueryTimes, int(total))
	for i := range ends {
		times[w.offsets[i]] = sequence(i).Now // which a ranker, with its several rows, does not read
	}
	all.Queries, all.Keys = kernels.Slots{Offsets: w.offsets}, all.Queries
	return w.Attention.Schedule.Fill(device, plan, all)
}
