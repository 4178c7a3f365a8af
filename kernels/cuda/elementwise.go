package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type copyParams struct {
	from, to           matrix
	extent             extent
	fromIsF32, toIsF32 int32
}

var copyKernel = newKernel[copyParams]("elementwise", "copy")

func (d *device) Copy(args kernels.Copy) error {
	return d.run(check.Copy(args, kernels.BF16), func(o *operation) {
		copyKernel.launch(o, vectorGrid(args.To), &copyParams{
			from: o.matrix(o.input(args.From)), to: o.matrix(o.output(args.To)), extent: o.extent(args.To, args.Live),
			fromIsF32: number.Bit(args.From.Type == kernels.F32), toIsF32: number.Bit(args.To.Type == kernels.F32),
		})
	})
}

type binaryParams struct {
	a, b, out matrix
	extent    extent
}

var (
	addKernel          = newKernel[binaryParams]("elementwise", "add")
	siluBackwardKernel = newKernel[binaryParams]("elementwise", "silu_backward")
)

func (o *operation) binary(k kernel[binaryParams], a, b, out, live kernels.Tensor) {
	k.launch(o, vectorGrid(out), &binaryParams{o.matrix(o.input(a)), o.matrix(o.input(b)), o.matrix(o.output(out)), o.extent(out, live)})
}

func (d *device) Add(args kernels.Add) error {
	return d.run(check.Add(args, kernels.BF16), func(o *operation) { o.binary(addKernel, args.A, args.B, args.Out, args.Live) })
}

func (d *device) SiLUBackward(args kernels.SiLUBackward) error {
	return d.run(check.SiLUBackward(args, kernels.BF16), func(o *operation) {
		o.binary(siluBackwardKernel, args.Pre, args.DOut, args.DPre, args.Live)
	})
}

type columnSumParams struct {
	x, sum    matrix
	extent    extent
	splitRows int32
}

var columnSumKernel = newKernel[columnSumParams]("elementwise", "column_sum")

func (d *device) ColumnSum(args kernels.ColumnSum) error {
	const blockCols, blockRows, blocksPerMultiprocessor = 64, 128, 4
	const mostOrderedSplits = 64 // one thread adds them all
	return d.run(check.ColumnSum(args, kernels.BF16), func(o *operation) {
		grid := driver.Grid{Blocks: number.CeilDiv(args.X.Cols, blockCols), Threads: blockThreads}
		grid.BlocksY = min(number.CeilDiv(args.X.Rows, blockRows), o.multiprocessors*blocksPerMultiprocessor/max(grid.Blocks, 1))
		if o.deterministic {
			grid.BlocksY = min(grid.BlocksY, mostOrderedSplits)
		}
		sum, splitRows := o.splitSum(args.Sum, grid.BlocksY, 1)
		columnSumKernel.launch(o, grid, &columnSumParams{o.matrix(o.input(args.X)), o.matrix(sum), o.extent(args.X, args.Live), splitRows})
	})
}

type repackParams struct {
	from, to                                            matrix // strides in bytes
	rows, groups, bytes, fromGroupStride, toGroupStride int64
}

var repackKernel = newKernel[repackParams]("elementwise", "repack")

// repack copies between tensors of one type and shape, at any alignment.
func (o *operation) repack(from, to kernels.Tensor) { o.repackHeads(from, to, 1, to.Cols) }

// repackHeads copies the first size columns of each of count heads, and zeroes the rest of each.
func (o *operation) repackHeads(from, to kernels.Tensor, count, size int) {
	const blocksPerMultiprocessor = 32
	bytes := func(elements int) int64 { return int64(elements * to.Type.Size()) }
	grid := threadGrid(to.Rows * to.Cols * to.Type.Size())
	grid.Blocks = min(grid.Blocks, o.multiprocessors*blocksPerMultiprocessor)
	repackKernel.launch(o, grid, &repackParams{
		from: matrix{o.address(from), bytes(from.Stride)}, to: matrix{o.address(to), bytes(to.Stride)},
		rows: int64(to.Rows), groups: int64(count), bytes: bytes(size),
		fromGroupStride: bytes(from.Cols / count), toGroupStride: bytes(to.Cols / count),
	})
}

type zeroParams struct {
	data    driver.Pointer
	vectors int64
}

var zeroKernel = newKernel[zeroParams]("elementwise", "zero")

// zero clears a scratch tensor. Unlike a memset, a kernel overlaps its launch with its neighbours.
func (o *operation) zero(scratch kernels.Tensor) {
	vectors := scratch.Rows * scratch.Stride * scratch.Type.Size() / vectorBytes
	zeroKernel.launch(o, threadGrid(vectors), &zeroParams{o.address(scratch), int64(vectors)})
}

const (
	blockThreads = 256 // of the kernels that use no tensor cores
	vectorValues = 8   // kVector in src/common/common.cuh
)

// threadGrid has at least so many threads.
func threadGrid(threads int) driver.Grid {
	return driver.Grid{Blocks: number.CeilDiv(threads, blockThreads), Threads: blockThreads}
}

// vectorGrid has a thread for each vector of t.
func vectorGrid(t kernels.Tensor) driver.Grid {
	return threadGrid(t.Rows * number.CeilDiv(t.Cols, vectorValues))
}
