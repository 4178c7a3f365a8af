package cuda

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type claimParams struct {
	ids, places            matrix
	extent                 extent
	buckets, listed, count driver.Pointer
	mask                   uint32
	room, tableRows        int32
}

// factors is Factors in src/common/factors.cuh.
type factors struct {
	weights, tokens driver.Pointer
	queries         matrix
}

func (o *operation) factors(f kernels.Factors) factors {
	return factors{o.address(o.update(f.Weights)), o.address(f.Tokens), o.matrix(o.input(f.Queries))}
}

// rowsParams is RowsParams in src/embedding/sparse.cu.
type rowsParams struct {
	table, values, gathered matrix
	ids, squares            driver.Pointer
	factors                 factors
	extent                  extent
	least, tableRows        int32
	rate, eps               float32
}

type drawParams struct {
	table   matrix
	extent  extent
	pool    driver.Pointer
	key     int64
	poolLen int32
}

var (
	claimBucketsKernel = newKernel[claimParams]("sparse", "claim_buckets")
	claimPlacesKernel  = newKernel[claimParams]("sparse", "claim_places")
	gatherRowsKernel   = newKernel[rowsParams]("sparse", "gather_rows")
	addRowsKernel      = newKernel[rowsParams]("sparse", "add_rows")
	expandRowsKernel   = newKernel[rowsParams]("sparse", "expand_rows")
	rowAdagradKernel   = newKernel[rowsParams]("sparse", "row_adagrad")
	drawRowsKernel     = newKernel[drawParams]("sparse", "draw_rows")
)

func (d *device) ClaimRows(args kernels.ClaimRows) error {
	const bucketWords = 2
	return d.run(check.ClaimRows(args, kernels.BF16), func(o *operation) {
		set := args.Set
		params := &claimParams{
			ids: o.matrix(args.IDs), places: o.matrix(args.Places), extent: o.extent(args.IDs, args.Live),
			buckets: o.address(set.Buckets), listed: o.address(set.IDs), count: o.address(set.Count),
			mask: uint32(set.Buckets.Cols/bucketWords - 1), room: int32(set.IDs.Cols), tableRows: int32(args.TableRows),
		}
		grid := threadGrid(args.IDs.Rows * args.IDs.Cols)
		claimBucketsKernel.launch(o, grid, params)
		claimPlacesKernel.launch(o, grid, params)
	})
}

func (d *device) GatherRows(args kernels.GatherRows) error {
	return d.run(check.GatherRows(args, kernels.BF16), func(o *operation) {
		gatherRowsKernel.launch(o, vectorGrid(args.Out), &rowsParams{
			table: o.matrix(o.input(args.Table)), gathered: o.matrix(o.output(args.Out)), ids: o.address(args.IDs),
			extent: o.extent(args.Out, args.Live), tableRows: int32(args.Table.Rows),
		})
	})
}

// rowsParams is for a kernel that changes table by rows.
func (o *operation) rowsParams(table kernels.Tensor, rows kernels.SparseRows) *rowsParams {
	return &rowsParams{
		table: o.matrix(o.update(table)), values: o.matrix(o.update(rows.Values)), ids: o.address(rows.IDs), factors: o.factors(rows.Factors),
		extent: o.extent(rows.Values, rows.Live), least: int32(rows.Least), tableRows: int32(table.Rows),
	}
}

func (d *device) AddRows(args kernels.AddRows) error {
	return d.run(check.AddRows(args, kernels.BF16), func(o *operation) {
		addRowsKernel.launch(o, vectorGrid(args.Rows.Values), o.rowsParams(args.Table, args.Rows))
	})
}

func (d *device) ExpandRows(args kernels.ExpandRows) error {
	const blocksPerMultiprocessor = 8
	return d.run(check.ExpandRows(args, kernels.BF16), func(o *operation) {
		if !args.Rows.Factors.Weights.Present() || args.Table.Cols == 0 {
			return
		}
		params, grid := o.rowsParams(kernels.Tensor{}, args.Rows), rowGrid(args.Table.Rows, args.Table.Cols)
		params.gathered, grid.Blocks = o.matrix(o.input(args.Table)), min(grid.Blocks, o.multiprocessors*blocksPerMultiprocessor)
		expandRowsKernel.launch(o, grid, params)
	})
}

func (d *device) RowAdagrad(args kernels.RowAdagrad) error {
	return d.run(check.RowAdagrad(args, kernels.BF16), func(o *operation) {
		params := o.rowsParams(args.Table, args.Grads)
		params.squares, params.rate, params.eps = o.address(args.Squares), args.Rate, args.Eps
		if args.Table.Cols > 0 {
			rowAdagradKernel.launch(o, rowGrid(args.Grads.Values.Rows, args.Table.Cols), params)
		}
	})
}

func (d *device) DrawRows(args kernels.DrawRows) error {
	return d.run(check.DrawRows(args, kernels.BF16), func(o *operation) {
		drawRowsKernel.launch(o, vectorGrid(args.Table), &drawParams{
			o.matrix(o.output(args.Table)), o.extent(args.Table, kernels.Tensor{}), o.address(args.Pool), args.Key, int32(args.Pool.Cols),
		})
	})
}
