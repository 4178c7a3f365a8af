package cuda

import (
	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

// bagsParams is BagsParams in src/embedding/bags.cu.
type bagsParams struct {
	own, table, out                        matrix
	dOut, dOwn, dTable                     matrix
	items, offsets, features, weights, key driver.Pointer
	magnitudes                             driver.Pointer
	sums                                   matrix
	extent                                 extent
	bags, listed, tableRows                int32
	ownThreshold, featureThreshold         uint32
}

var (
	bagsForwardKernel    = newKernel[bagsParams]("bags", "bags_forward")
	bagsBackwardKernel   = newKernel[bagsParams]("bags", "bags_backward")
	bagsMeasureKernel    = newKernel[bagsParams]("bags", "bags_measure")
	bagsSumExactlyKernel = newKernel[bagsParams]("bags", "bags_sum_exactly")
	bagsAddSumsKernel    = newKernel[bagsParams]("bags", "bags_add_sums")
)

// bagsParams leaves it to its caller to align the matrices that it reads.
func (o *operation) bagsParams(args *kernels.EmbedBags) *bagsParams {
	return &bagsParams{
		own: o.matrix(args.Own), table: o.matrix(args.Table), items: o.address(args.Items), key: o.address(args.Key),
		offsets: o.address(args.Bags.Offsets), features: o.address(args.Bags.Features), weights: o.address(args.Bags.Weights),
		extent: o.extent(args.Own, args.Live), bags: int32(args.Bags.Offsets.Cols - 1), listed: int32(args.Bags.Features.Cols), tableRows: int32(args.Table.Rows),
		ownThreshold: keyed.Threshold(args.OwnDropout), featureThreshold: keyed.Threshold(args.FeatureDropout),
	}
}

func (d *device) EmbedBags(args kernels.EmbedBags) error {
	return d.run(check.EmbedBags(args, kernels.BF16), func(o *operation) {
		params := o.bagsParams(&args)
		params.own, params.table, params.out = o.matrix(o.input(args.Own)), o.matrix(o.input(args.Table)), o.matrix(o.output(args.Out))
		bagsForwardKernel.launch(o, vectorGrid(args.Out), params)
	})
}

func (d *device) EmbedBagsBackward(args kernels.EmbedBagsBackward) error {
	return d.run(check.EmbedBagsBackward(args, kernels.BF16), func(o *operation) {
		params, grid := o.bagsParams(&args.EmbedBags), vectorGrid(args.DOut)
		params.dOut, params.dOwn, params.dTable = o.matrix(o.input(args.DOut)), o.matrix(o.update(args.DOwn)), o.matrix(o.update(args.DTable))
		if !o.deterministic || args.DTable.Bytes() == 0 {
			bagsBackwardKernel.launch(o, grid, params)
			return
		}
		const wordsInSum = 2
		magnitudes, sums := o.scratch(kernels.I32, 1, args.DTable.Rows), o.scratch(kernels.I32, args.DTable.Rows, wordsInSum*args.DTable.Cols)
		params.magnitudes, params.sums = o.address(magnitudes), matrix{o.address(sums), int64(sums.Stride / wordsInSum)}
		o.zero(magnitudes)
		o.zero(sums)
		bagsMeasureKernel.launch(o, grid, params)
		bagsSumExactlyKernel.launch(o, grid, params)
		bagsAddSumsKernel.launch(o, vectorGrid(args.DTable), params)
	})
}
