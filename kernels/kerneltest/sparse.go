package kerneltest

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func (r *rig) sparseRows(rows extent, ids []int, values matrix, least int) kernels.SparseRows {
	return kernels.SparseRows{
		IDs: integers(r, "IDs", kernels.I32, rows.capacity, ids), Values: r.changed("Values", rows, values), Live: r.live(rows), Least: least,
	}
}

// sparseCase is a list of distinct rows of a table that has a few more. Some ids are outside it.
type sparseCase struct{ shape }

const sparseLeast = 2

func sparseCases(l *list, run func(sparseCase, *rig)) {
	l.eachShape(func(s shape, variants ...variant) { l.add(s, func(r *rig) { run(sparseCase{s}, r) }, variants...) })
}

func (c sparseCase) setUp(r *rig) (table matrix, ids []int) {
	table = r.normal(c.rows.live+5, c.cols, 1)
	ids = r.random.Perm(table.Rows)[:c.rows.live]
	for i := range ids {
		if stray := r.id(table.Rows, true); stray < 0 || stray >= table.Rows {
			ids[i] = stray
		}
	}
	return table, ids
}

func (c sparseCase) gather(r *rig) {
	table, ids := c.setUp(r)
	args := kernels.GatherRows{
		Table: r.constant("Table", kernels.F32, table), IDs: integers(r, "IDs", kernels.I32, c.rows.capacity, ids),
		Out: r.output("Out", r.float, c.rows.capacity, c.cols), Live: r.live(c.rows),
	}
	r.launch(func() error { return r.device.GatherRows(args) })
	want := reference.New(len(ids), c.cols)
	for i, id := range ids {
		if id >= 0 && id < table.Rows {
			copy(want.Row(i), table.Row(id))
		}
	}
	r.expect("Out", args.Out, c.rows.live, want, 0)
}

func (c sparseCase) add(r *rig) {
	table, ids := c.setUp(r)
	values := r.normal(len(ids), c.cols, 1)
	args := kernels.AddRows{Rows: r.sparseRows(c.rows, ids, values, sparseLeast), Table: r.changed("Table", whole(table.Rows), table)}
	r.launch(func() error { return r.device.AddRows(args) })
	added := reference.New(table.Rows, c.cols)
	for i, id := range ids {
		if id >= sparseLeast && id < table.Rows {
			copy(added.Row(id), values.Row(i))
		}
	}
	r.expectSum("Table", args.Table, table, added, 0)
	r.expect("Values", args.Rows.Values, len(ids), values, 0)
}

func (c sparseCase) adagrad(r *rig) {
	table, ids := c.setUp(r)
	grads, squares := r.normal(len(ids), c.cols, 1), r.normal(1, table.Rows, 1).Map(func(value float64) float64 { return max(value, 0) })
	if len(ids) > 1 {
		clear(grads.Row(1))
	}
	// The rate and Eps are large enough for a mistake in either to pass the bound.
	args := kernels.RowAdagrad{
		Table: r.changed("Table", whole(table.Rows), table), Squares: r.changed("Squares", whole(1), squares),
		Grads: r.sparseRows(c.rows, ids, grads, sparseLeast), Rate: 0.25, Eps: 0.125,
	}
	r.launch(func() error { return r.device.RowAdagrad(args) })
	for i, id := range ids {
		if id >= sparseLeast && id < table.Rows {
			reference.RowAdagrad(table.Row(id), &squares.Data[id], grads.Row(i), float64(args.Rate), float64(args.Eps))
		}
	}
	r.expect("Table", args.Table, table.Rows, table, f32Bound(table))
	r.expect("Squares", args.Squares, 1, squares, f32Bound(squares))
	r.expect("Values", args.Grads.Values, len(ids), times(grads, 0), 0)
}

func drawCases(l *list) {
	add := func(rows, cols, poolLen int, variants ...variant) {
		l.add(fmt.Sprintf("R%d,C%d,pool%d", rows, cols, poolLen), func(r *rig) {
			pool := r.normal(1, poolLen, 1)
			args := kernels.DrawRows{Pool: r.constant("Pool", kernels.F32, pool), Key: int64(r.random.Uint64()), Table: r.output("Table", kernels.F32, rows, cols)}
			r.launch(func() error { return r.device.DrawRows(args) })
			r.compare("Table", args.Table, reference.FirstRows(rows), cols, 0, func(row int) []float64 { return reference.DrawRow(pool.Data, args.Key, row, cols) })
		}, variants...)
	}
	add(37, 50, 1000, everyVariant...)
	add(3, 1, 1)
	add(300, 128, 4096)
	l.addLarge("40M×128", hugeTable)
}

// hugeTable draws, updates and gathers rows of a table of more than 2³² elements, of which the host holds no copy.
func hugeTable(r *rig) {
	const rows, cols, key = 40_000_000, 128, 5
	table, squares, pool := r.f32s(rows, cols), r.f32s(1, rows), r.normal(1, 4096, 1)
	if r.stopped {
		return
	}
	defer table.Buffer.Free()
	defer squares.Buffer.Free()
	delete(r.regions, table.Buffer)
	delete(r.regions, squares.Buffer)
	ids := sampleRows(rows, 200)
	grads := r.normal(len(ids), cols, 1)
	draw := kernels.DrawRows{Pool: r.constant("Pool", kernels.F32, pool), Key: key, Table: table}
	update := kernels.RowAdagrad{Table: table, Squares: squares, Grads: r.sparseRows(whole(len(ids)), ids, grads, 0), Rate: 0.25, Eps: 0.125}
	gather := kernels.GatherRows{Table: table, IDs: update.Grads.IDs, Out: r.output("Out", r.float, len(ids), cols)}
	r.launch(func() error {
		return cmp.Or(r.device.DrawRows(draw), r.device.RowAdagrad(update), r.device.GatherRows(gather))
	})
	want := reference.New(len(ids), cols)
	for i, id := range ids {
		copy(want.Row(i), reference.DrawRow(pool.Data, key, id, cols))
		reference.RowAdagrad(want.Row(i), new(float64), grads.Row(i), 0.25, 0.125)
	}
	r.compare("Table", table, ids, cols, f32Bound(want), want.Row)
	r.expect("Out", gather.Out, len(ids), want, r.bound(valueFactor, want, want.Map(reference.BF16)))
}

// claimCase claims ids twice over, so that the second call meets a set that is not empty.
type claimCase struct {
	shape
	tableRows, room int
}

func claimCases(l *list) {
	add := func(c claimCase, variants ...variant) {
		l.add(fmt.Sprintf("%v,V%d,room%d", c.shape, c.tableRows, c.room), c.run, variants...)
	}
	add(claimCase{shape{partial(33, 40), 9}, 500, 500}, everyVariant...)
	add(claimCase{shape{partial(0, 40), 9}, 500, 1})
	add(claimCase{shape{whole(1000), 1}, 3, 3})
	add(claimCase{shape{whole(64), 128}, math.MaxInt32 - 1, 16384})
	add(claimCase{shape{whole(50), 7}, 100000, 400}) // the second call overflows
	add(claimCase{shape{whole(50), 7}, 100000, 8})   // so does the hash table
}

func (c claimCase) run(r *rig) {
	buckets := 4 << bits.Len(uint(c.room-1))
	zeroed := func(name string, length int) kernels.Tensor {
		return r.writable(integers(r, name, kernels.I32, length, make([]int, length)))
	}
	set := kernels.RowSet{IDs: r.output("Set.IDs", kernels.I32, 1, c.room), Count: zeroed("Count", 1), Buckets: zeroed("Buckets", buckets)}
	var calls [2]kernels.ClaimRows
	var ids [2]matrix
	for i := range calls {
		ids[i] = reference.Generate(c.rows.live, c.cols, func(int, int) float64 { return float64(r.id(c.tableRows, true)) })
		calls[i] = kernels.ClaimRows{
			Set: set, TableRows: c.tableRows, IDs: r.input("IDs", kernels.I32, c.rows, ids[i]),
			Places: r.output("Places", kernels.I32, c.rows.capacity, c.cols), Live: r.live(c.rows),
		}
	}
	r.launch(func() error { return cmp.Or(r.device.ClaimRows(calls[0]), r.device.ClaimRows(calls[1])) })

	distinct := slices.Compact(slices.Sorted(slices.Values(slices.Concat(ids[0].Data, ids[1].Data))))
	distinct = slices.DeleteFunc(distinct, func(id float64) bool { return id < 0 || id >= float64(c.tableRows) })
	count := min(len(distinct), c.room)
	r.expect("Count", set.Count, 1, asRow(float64(count)), 0)
	places := map[float64]float64{}
	for place, id := range r.download(set.IDs, []int{0}).Data[:count] {
		if _, known := slices.BinarySearch(distinct, id); known {
			places[id] = float64(place + 1)
		}
	}
	if len(places) != count {
		r.failf("Set.IDs lists %d distinct ids of those given, want %d", len(places), count)
	}
	for i, call := range calls {
		r.expect("Places", call.Places, c.rows.live, ids[i].Map(func(id float64) float64 { return places[id] - 1 }), 0)
	}
}
