package cpu

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// lookup is a table, or its gradient, and the row of it that each token picks.
type lookup struct {
	table matrix
	ids   []int32
}

func within(id int32, rows int) bool { return uint(id) < uint(rows) }

// row is nil for an id outside the table, and for an absent lookup.
func (l *lookup) row(token int) []float32 {
	if l.ids == nil || !within(l.ids[token], l.table.rows) {
		return nil
	}
	return l.table.row(int(l.ids[token]))
}

func (d *device) Embed(args kernels.Embed) error {
	b := d.bind("Embed", check.Embed(args, kernels.F32))
	items := lookup{b.matrix(args.Items.Table), b.int32s(args.Items.IDs)}
	positions := lookup{b.matrix(args.Positions.Table), b.int32s(args.Positions.IDs)}
	drop, out, scale := b.dropout(args.Dropout), b.matrix(args.Out), args.Scale
	return b.launchRows(args.Live, out.rows, out.cols*slowCost, func(_ *worker, token int) {
		row := out.row(token)
		switch item, position := items.row(token), positions.row(token); {
		case item != nil && position != nil:
			vec.Combine(row, item, position, scale, 1)
		case item != nil:
			vec.Scale(row, item, scale)
		default:
			clear(row[copy(row, position):])
		}
		drop.apply(row, row, token)
	})
}

// EmbedBackward gives each row of a table to one task, which adds its tokens in order.
func (d *device) EmbedBackward(args kernels.EmbedBackward) error {
	b := d.bind("EmbedBackward", check.EmbedBackward(args, kernels.F32))
	b.matrix(args.Items.Table) // not read, but they must be this device's
	b.matrix(args.Positions.Table)
	grads := [...]lookup{
		{b.matrix(args.DItems), b.int32s(args.Items.IDs)},
		{b.matrix(args.DPositions), b.int32s(args.Positions.IDs)},
	}
	scales := [...]float32{args.Scale, 1}
	drop, dOut, live := b.dropout(args.Dropout), b.matrix(args.DOut), b.live(args.Live)
	return b.launch(func() error {
		tokens := live.of(dOut.rows)
		cost := tokens * dOut.cols * slowCost * len(grads)
		owners := min(d.pool.share(cost), len(d.pool.workers))
		stride := dOut.cols + cacheLine
		dropped, err := reserve(d, &d.work.floats, owners*stride)
		if err != nil {
			return err
		}
		d.pool.each(owners, cost, func(_ *worker, owner int) {
			const neighbours = 16 // rows that go together, so that tasks share few cache lines
			memory := dropped[owner*stride:][:dOut.cols]
			for token := range tokens {
				for i := range grads {
					if row := grads[i].row(token); row != nil && int(grads[i].ids[token])/neighbours%owners == owner {
						vec.Combine(row, row, drop.apply(memory, dOut.row(token), token), 1, scales[i])
					}
				}
			}
		})
		return nil
	})
}
