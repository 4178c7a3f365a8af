package cuda

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type sampleParams struct {
	random       random
	out          matrix
	extent       extent
	first, count int32
}

var sampleKernel = newKernel[sampleParams]("sampled_softmax", "sample_negatives")

func (d *device) SampleNegatives(args kernels.SampleNegatives) error {
	const warpThreads = 32
	return d.run(check.SampleNegatives(args, kernels.BF16), func(o *operation) {
		sampleKernel.launch(o, threadGrid(args.Out.Rows*warpThreads), &sampleParams{
			o.random(args.Random), o.matrix(args.Out), o.extent(args.Out, args.Live), int32(args.First), int32(args.Count),
		})
	})
}

type softmaxParams struct {
	queries, table, dQueries      matrix
	dScores, dTable               matrix
	positives                     driver.Pointer
	negatives                     matrix
	rowLosses, loss               driver.Pointer
	counts, starts, ranks, sorted driver.Pointer
	extent                        extent
	items, candidates, splits     int32
	inverseTemperature            float32
}

var (
	softmaxForwardKernel       = newKernel[softmaxParams]("sampled_softmax", "softmax_forward")
	softmaxMeanLossKernel      = newKernel[softmaxParams]("sampled_softmax", "softmax_mean_loss")
	softmaxCountKernel         = newKernel[softmaxParams]("sampled_softmax", "softmax_count")
	softmaxClaimKernel         = newKernel[softmaxParams]("sampled_softmax", "softmax_claim")
	softmaxSortKernel          = newKernel[softmaxParams]("sampled_softmax", "softmax_sort")
	softmaxTableGradientKernel = newKernel[softmaxParams]("sampled_softmax", "softmax_table_gradient")
)

func (o *operation) softmaxParams(args kernels.SampledSoftmax) *softmaxParams {
	return &softmaxParams{
		queries: o.matrix(o.input(args.Queries)), table: o.matrix(o.input(args.Table)), dScores: o.matrix(args.DScores),
		positives: o.address(args.Positives), negatives: o.matrix(args.Negatives), extent: o.extent(args.Queries, args.Live),
		items: int32(args.Table.Rows), candidates: int32(args.DScores.Cols), inverseTemperature: 1 / args.Temperature,
	}
}

func (d *device) SampledSoftmax(args kernels.SampledSoftmax) error {
	return d.run(check.SampledSoftmax(args, kernels.BF16), func(o *operation) {
		params := o.softmaxParams(args)
		params.dQueries = o.matrix(o.output(args.DQueries))
		params.rowLosses = o.address(o.scratch(kernels.F32, 1, args.Queries.Rows))
		params.loss = o.address(args.Loss)
		softmaxForwardKernel.launch(o, rowGrid(args.Queries.Rows, args.Queries.Cols), params)
		softmaxMeanLossKernel.launch(o, driver.Grid{Blocks: 1, Threads: maxTeam}, params)
	})
}

func (d *device) SampledSoftmaxBackward(args kernels.SampledSoftmaxBackward) error {
	// A small catalogue has many pairs an item, and several teams share them.
	const pairsPerTeam = 64
	return d.run(check.SampledSoftmaxBackward(args, kernels.BF16), func(o *operation) {
		items, pairs := args.Table.Rows, args.DScores.Rows*args.DScores.Cols
		if pairs > math.MaxInt32 {
			o.fail(fmt.Errorf("%w: SampledSoftmaxBackward: DScores is %v, past the limit of 2³¹ elements", kernels.ErrInvalid, args.DScores))
		}
		if items == 0 || pairs == 0 {
			return
		}
		splits := ceilDiv(pairs, items*pairsPerTeam)
		counts := o.scratch(kernels.I32, 1, items+1)
		params := o.softmaxParams(args.SampledSoftmax)
		params.dTable, params.splits = o.matrix(o.update(args.DTable)), int32(splits)
		params.counts = o.address(counts)
		params.starts = o.address(o.scratch(kernels.I32, 1, items))
		params.ranks = o.address(o.scratch(kernels.I32, 1, pairs))
		params.sorted = o.address(o.scratch(kernels.I64, 1, pairs))
		o.zero(counts)
		softmaxCountKernel.launch(o, threadGrid(pairs), params)
		softmaxClaimKernel.launch(o, threadGrid(items), params)
		softmaxSortKernel.launch(o, threadGrid(pairs), params)
		softmaxTableGradientKernel.launch(o, rowGrid(items*splits, args.Table.Cols), params)
	})
}
