package embedding

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// sparseCase is a list of distinct rows of a table that has a few more. Some ids are outside it.
type sparseCase struct{ rig.Shape }

const sparseLeast = 2

func sparseCases(l *rig.List, run func(sparseCase, *rig.Rig)) {
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		l.Add(s, func(r *rig.Rig) { run(sparseCase{s}, r) }, variants...)
	})
}

func (c sparseCase) setUp(r *rig.Rig) (table reference.Matrix, ids []int) {
	table = r.Normal(c.Rows.Live+5, c.Cols, 1)
	ids = r.Random.Perm(table.Rows)[:c.Rows.Live]
	for i := range ids {
		if stray := r.ID(table.Rows, true); stray < 0 || stray >= table.Rows {
			ids[i] = stray
		}
	}
	return table, ids
}

func (c sparseCase) gather(r *rig.Rig) {
	table, ids := c.setUp(r)
	args := kernels.GatherRows{
		Table: r.Constant("Table", kernels.F32, table), IDs: rig.Integers(r, "IDs", kernels.I32, c.Rows.Capacity, ids),
		Out: r.Output("Out", r.Float, c.Rows.Capacity, c.Cols), Live: r.Live(c.Rows),
	}
	r.Launch(func() error { return r.Device.GatherRows(args) })
	want := reference.New(len(ids), c.Cols)
	for i, id := range ids {
		if id >= 0 && id < table.Rows {
			copy(want.Row(i), table.Row(id))
		}
	}
	r.Expect("Out", args.Out, c.Rows.Live, want, 0)
}

func (c sparseCase) add(r *rig.Rig) {
	table, ids := c.setUp(r)
	values := r.Normal(len(ids), c.Cols, 1)
	args := kernels.AddRows{Rows: r.SparseRows(c.Rows, ids, values, sparseLeast), Table: r.Changed("Table", rig.Whole(table.Rows), table)}
	r.Launch(func() error { return r.Device.AddRows(args) })
	added := reference.New(table.Rows, c.Cols)
	for i, id := range ids {
		if id >= sparseLeast && id < table.Rows {
			copy(added.Row(id), values.Row(i))
		}
	}
	r.ExpectSum("Table", args.Table, table, added, 0)
	r.Expect("Values", args.Rows.Values, len(ids), values, 0)
}

func (c sparseCase) adagrad(r *rig.Rig) {
	table, ids := c.setUp(r)
	grads, squares := r.Normal(len(ids), c.Cols, 1), r.Normal(1, table.Rows, 1).Map(func(value float64) float64 { return max(value, 0) })
	if len(ids) > 1 {
		clear(grads.Row(1))
	}
	// The rate and Eps are large enough for a mistake in either to pass the bound.
	args := kernels.RowAdagrad{
		Table: r.Changed("Table", rig.Whole(table.Rows), table), Squares: r.Changed("Squares", rig.Whole(1), squares),
		Grads: r.SparseRows(c.Rows, ids, grads, sparseLeast), Rate: 0.25, Eps: 0.125,
	}
	r.Launch(func() error { return r.Device.RowAdagrad(args) })
	for i, id := range ids {
		if id >= sparseLeast && id < table.Rows {
			reference.RowAdagrad(table.Row(id), &squares.Data[id], grads.Row(i), float64(args.Rate), float64(args.Eps))
		}
	}
	r.Expect("Table", args.Table, table.Rows, table, rig.F32Bound(table))
	r.Expect("Squares", args.Squares, 1, squares, rig.F32Bound(squares))
	r.Expect("Values", args.Grads.Values, len(ids), rig.Scaled(grads, 0), 0)
}

func drawCases(l *rig.List) {
	add := func(rows, cols, poolLen int, variants ...rig.Variant) {
		l.Add(fmt.Sprintf("R%d,C%d,pool%d", rows, cols, poolLen), func(r *rig.Rig) {
			pool := r.Normal(1, poolLen, 1)
			args := kernels.DrawRows{Pool: r.Constant("Pool", kernels.F32, pool), Key: int64(r.Random.Uint64()), Table: r.Output("Table", kernels.F32, rows, cols)}
			r.Launch(func() error { return r.Device.DrawRows(args) })
			r.Compare("Table", args.Table, reference.FirstRows(rows), cols, 0, func(row int) []float64 { return reference.DrawRow(pool.Data, args.Key, row, cols) })
		}, variants...)
	}
	add(37, 50, 1000, rig.EveryVariant...)
	add(3, 1, 1)
	add(300, 128, 4096)
	l.AddLarge("40M×128", hugeTable)
}

// hugeTable draws, updates and gathers rows of a table of more than 2³² elements, of which the host holds no copy.
func hugeTable(r *rig.Rig) {
	const rows, cols, key = 40_000_000, 128, 5
	table, squares, pool := r.F32s(rows, cols), r.F32s(1, rows), r.Normal(1, 4096, 1)
	if r.Stopped {
		return
	}
	defer table.Buffer.Free()
	defer squares.Buffer.Free()
	delete(r.Regions, table.Buffer)
	delete(r.Regions, squares.Buffer)
	ids := rig.SampleRows(rows, 200)
	grads := r.Normal(len(ids), cols, 1)
	draw := kernels.DrawRows{Pool: r.Constant("Pool", kernels.F32, pool), Key: key, Table: table}
	update := kernels.RowAdagrad{Table: table, Squares: squares, Grads: r.SparseRows(rig.Whole(len(ids)), ids, grads, 0), Rate: 0.25, Eps: 0.125}
	gather := kernels.GatherRows{Table: table, IDs: update.Grads.IDs, Out: r.Output("Out", r.Float, len(ids), cols)}
	r.Launch(func() error {
		return cmp.Or(r.Device.DrawRows(draw), r.Device.RowAdagrad(update), r.Device.GatherRows(gather))
	})
	want := reference.New(len(ids), cols)
	for i, id := range ids {
		copy(want.Row(i), reference.DrawRow(pool.Data, key, id, cols))
		reference.RowAdagrad(want.Row(i), new(float64), grads.Row(i), 0.25, 0.125)
	}
	r.Compare("Table", table, ids, cols, rig.F32Bound(want), want.Row)
	r.Expect("Out", gather.Out, len(ids), want, r.Bound(rig.ValueFactor, want, want.Map(reference.BF16)))
}

// claimCase claims ids twice over, so that the second call meets a set that is not empty.
type claimCase struct {
	rig.Shape
	tableRows, room int
}

func claimCases(l *rig.List) {
	add := func(c claimCase, variants ...rig.Variant) {
		l.Add(fmt.Sprintf("%v,V%d,room%d", c.Shape, c.tableRows, c.room), c.run, variants...)
	}
	add(claimCase{rig.Shape{Rows: rig.Partial(33, 40), Cols: 9}, 500, 500}, rig.EveryVariant...)
	add(claimCase{rig.Shape{Rows: rig.Partial(0, 40), Cols: 9}, 500, 1})
	add(claimCase{rig.Shape{Rows: rig.Whole(1000), Cols: 1}, 3, 3})
	add(claimCase{rig.Shape{Rows: rig.Whole(64), Cols: 128}, math.MaxInt32 - 1, 16384})
	add(claimCase{rig.Shape{Rows: rig.Whole(50), Cols: 7}, 100000, 400}) // the second call overflows
	add(claimCase{rig.Shape{Rows: rig.Whole(50), Cols: 7}, 100000, 8})   // so does the hash table
}

func (c claimCase) run(r *rig.Rig) {
	buckets := 4 << bits.Len(uint(c.room-1))
	zeroed := func(name string, length int) kernels.Tensor {
		return r.Writable(rig.Integers(r, name, kernels.I32, length, make([]int, length)))
	}
	set := kernels.RowSet{IDs: r.Output("Set.IDs", kernels.I32, 1, c.room), Count: zeroed("Count", 1), Buckets: zeroed("Buckets", buckets)}
	var calls [2]kernels.ClaimRows
	var ids [2]reference.Matrix
	for i := range calls {
		ids[i] = reference.Generate(c.Rows.Live, c.Cols, func(int, int) float64 { return float64(r.ID(c.tableRows, true)) })
		calls[i] = kernels.ClaimRows{
			Set: set, TableRows: c.tableRows, IDs: r.Input("IDs", kernels.I32, c.Rows, ids[i]),
			Places: r.Output("Places", kernels.I32, c.Rows.Capacity, c.Cols), Live: r.Live(c.Rows),
		}
	}
	r.Launch(func() error { return cmp.Or(r.Device.ClaimRows(calls[0]), r.Device.ClaimRows(calls[1])) })

	distinct := slices.Compact(slices.Sorted(slices.Values(slices.Concat(ids[0].Data, ids[1].Data))))
	distinct = slices.DeleteFunc(distinct, func(id float64) bool { return id < 0 || id >= float64(c.tableRows) })
	count := min(len(distinct), c.room)
	r.Expect("Count", set.Count, 1, rig.AsRow(float64(count)), 0)
	places := map[float64]float64{}
	for place, id := range r.Download(set.IDs, []int{0}).Data[:count] {
		if _, known := slices.BinarySearch(distinct, id); known {
			places[id] = float64(place + 1)
		}
	}
	if len(places) != count {
		r.Failf("Set.IDs lists %d distinct ids of those given, want %d", len(places), count)
	}
	for i, call := range calls {
		r.Expect("Places", call.Places, c.Rows.Live, ids[i].Map(func(id float64) float64 { return places[id] - 1 }), 0)
	}
}
