package cpu

import (
	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// rowSet is a hash table with linear probing. A bucket holds one more than a place, or 0.
type rowSet struct{ ids, count, buckets []int32 }

func (s *rowSet) claim(id int32) (place int32) {
	mask := uint32(len(s.buckets) - 1)
	for at := keyed.Draw(uint32(id), 0) & mask; ; at = (at + 1) & mask {
		switch place := s.buckets[at] - 1; {
		case place >= 0 && s.ids[place] == id:
			return place
		case place >= 0:
		case int(s.count[0]) >= len(s.ids):
			return -1
		default:
			s.ids[s.count[0]] = id
			s.count[0]++
			s.buckets[at] = s.count[0]
			return s.count[0] - 1
		}
	}
}

// ClaimRows runs on one thread, so that the places, and the order of sums over them, never vary.
func (d *device) ClaimRows(args kernels.ClaimRows) error {
	b := d.bind("ClaimRows", check.ClaimRows(args, kernels.F32))
	set := rowSet{b.int32s(args.Set.IDs), b.int32s(args.Set.Count), b.int32s(args.Set.Buckets)}
	ids, places, live := viewOf[int32](&b, args.IDs), viewOf[int32](&b, args.Places), b.live(args.Live)
	return b.launch(func() error {
		for row := 0; row < live.of(ids.rows) && ids.present(); row++ {
			out := places.row(row)
			for col, id := range ids.row(row) {
				if out[col] = -1; within(id, args.TableRows) {
					out[col] = set.claim(id)
				}
			}
		}
		return nil
	})
}

func (d *device) GatherRows(args kernels.GatherRows) error {
	b := d.bind("GatherRows", check.GatherRows(args, kernels.F32))
	from, out := lookup{b.matrix(args.Table), b.int32s(args.IDs)}, b.matrix(args.Out)
	return b.launchRows(args.Live, out.rows, out.cols, func(_ *worker, i int) {
		row := out.row(i)
		clear(row[copy(row, from.row(i)):])
	})
}

type sparseRows struct {
	ids    []int32
	values matrix
	live   liveCount
	least  int32
}

func (b *binding) sparseRows(args kernels.SparseRows) sparseRows {
	return sparseRows{b.int32s(args.IDs), b.matrix(args.Values), b.live(args.Live), int32(args.Least)}
}

func (s *sparseRows) count() int { return s.live.of(s.values.rows) }

// rowIn is the row of table that row i stands for, or nil if it is ignored.
func (s *sparseRows) rowIn(table matrix, i int) []float32 {
	if id := s.ids[i]; id >= s.least && within(id, table.rows) {
		return table.row(int(id))
	}
	return nil
}

// ExpandRows has nothing to move, since the CPU factors no row.
func (d *device) ExpandRows(args kernels.ExpandRows) error {
	return check.ExpandRows(args, kernels.F32)
}

func (d *device) AddRows(args kernels.AddRows) error {
	b := d.bind("AddRows", check.AddRows(args, kernels.F32))
	rows, table := b.sparseRows(args.Rows), b.matrix(args.Table)
	return b.launchRows(args.Rows.Live, rows.values.rows, table.cols, func(_ *worker, i int) {
		if row := rows.rowIn(table, i); row != nil {
			vec.Add(row, row, rows.values.row(i))
		}
	})
}

func (d *device) RowAdagrad(args kernels.RowAdagrad) error {
	b := d.bind("RowAdagrad", check.RowAdagrad(args, kernels.F32))
	grads, table, squares := b.sparseRows(args.Grads), b.matrix(args.Table), b.floats(args.Squares)
	return b.launchRows(args.Grads.Live, grads.values.rows, table.cols*slowCost, func(_ *worker, i int) {
		grad := grads.values.row(i)
		if row := grads.rowIn(table, i); row != nil {
			sum := &squares[grads.ids[i]]
			*sum += vec.Dot(grad, grad) / float32(len(grad))
			vec.Combine(row, row, grad, 1, -args.Rate/(sqrt(*sum)+args.Eps))
		}
		clear(grad)
	})
}

func (d *device) DrawRows(args kernels.DrawRows) error {
	const drawCost = 16
	b := d.bind("DrawRows", check.DrawRows(args, kernels.F32))
	pool, table := b.floats(args.Pool), b.matrix(args.Table)
	return b.launchRows(kernels.Tensor{}, table.rows, table.cols*drawCost, func(_ *worker, i int) {
		// The 32 bits of one stream would give equal rows in a table of millions.
		first, second, row := keyed.Row(args.Key, uint32(2*i)), keyed.Row(args.Key, uint32(2*i+1)), table.row(i)
		for col := range row {
			row[col] = pool[keyed.Below(keyed.Draw(first, col)^keyed.Draw(second, col), len(pool))]
		}
	})
}
