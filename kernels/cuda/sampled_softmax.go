package cuda

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/internal/number"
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
	queries, table, dQueries matrix
	dScores                  matrix
	positives                driver.Pointer
	negatives                matrix
	rowLosses, loss          driver.Pointer
	extent                   extent
	items, candidates        int32
	inverseTemperature       float32
}

var (
	softmaxForwardKernel  = newKernel[softmaxParams]("sampled_softmax", "softmax_forward")
	softmaxMeanLossKernel = newKernel[softmaxParams]("sampled_softmax", "softmax_mean_loss")
)

// narrowSoftmaxKernels are those of src/loss/sampled_narrow.cu, by the size of the widest rows' RowTeam.
var narrowSoftmaxKernels = map[int]kernel[softmaxParams]{
	8:  newKernel[softmaxParams]("sampled_narrow", "softmax_narrow_64"),
	16: newKernel[softmaxParams]("sampled_narrow", "softmax_narrow_128"),
	32: newKernel[softmaxParams]("sampled_narrow", "softmax_narrow_256"),
}

func (o *operation) launchSoftmax(params *softmaxParams, rows, cols int) {
	const narrowestTeam, narrowWarps, warpThreads = 8, 2, 32
	if k, ok := narrowSoftmaxKernels[max(teamSize(cols), narrowestTeam)]; ok {
		k.launch(o, driver.Grid{Blocks: number.CeilDiv(rows, narrowWarps), Threads: narrowWarps * warpThreads}, params)
		return
	}
	// Small blocks fill the last wave more evenly.
	grid := rowGrid(rows, cols)
	if cols <= grid.Threads/2*vectorValues {
		grid.Blocks, grid.Threads = 2*grid.Blocks, grid.Threads/2
	}
	softmaxForwardKernel.launch(o, grid, params)
}

func (d *device) SampledSoftmax(args kernels.SampledSoftmax) error {
	return d.run(check.SampledSoftmax(args, kernels.BF16), func(o *operation) {
		params := &softmaxParams{
			queries: o.matrix(o.input(args.Queries)), table: o.matrix(o.input(args.Table)), dQueries: o.matrix(o.output(args.DQueries)),
			dScores: o.matrix(args.DScores), positives: o.address(args.Positives), negatives: o.matrix(args.Negatives),
			rowLosses: o.address(o.scratch(kernels.F32, 1, args.Queries.Rows)), loss: o.address(args.Loss), extent: o.extent(args.Queries, args.Live),
			items: int32(args.Table.Rows), candidates: int32(args.DScores.Cols), inverseTemperature: 1 / args.Temperature,
		}
		o.launchSoftmax(params, args.Queries.Rows, args.Queries.Cols)
		softmaxMeanLossKernel.launch(o, driver.Grid{Blocks: 1, Threads: maxTeam}, params)
	})
}

func (d *device) SampledSoftmaxBackward(args kernels.SampledSoftmaxBackward) error {
	return d.run(check.SampledSoftmaxBackward(args, kernels.BF16), func(o *operation) {
		if args.DScores.Rows*args.DScores.Cols > math.MaxInt32 {
			o.fail(fmt.Errorf("%w: SampledSoftmaxBackward: DScores is %v, past the limit of 2³¹ elements", kernels.ErrInvalid, args.DScores))
		}
		if !o.deterministic && args.DTable.Rows <= mostSampledItems {
			o.sampledGradient(args)
			return
		}
		o.scatter(&scatterParams{
			tokens: o.matrix(o.input(args.Queries)), extent: o.extent(args.Queries, args.Live), table: o.matrix(o.input(args.Table)),
			firstPicks: o.address(args.Positives), otherPicks: o.matrix(args.Negatives), picks: int32(args.DScores.Cols), weights: o.matrix(args.DScores),
			factors: o.factors(args.Factors), firstFactored: o.address(args.FirstFactored),
		}, args.DTable)
	})
}
