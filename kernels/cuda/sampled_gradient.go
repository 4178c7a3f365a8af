package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// These follow src/loss/sampled_gradient.cu.
const (
	heldPairs   = 4096
	countsBytes = 4*heldPairs + 80
	sorterBytes = countsBytes + 8*heldPairs
	partBytes   = sorterBytes + countsBytes + 2*heldPairs + 16

	mostSampledItems = heldPairs * heldPairs
)

type sampledGradientParams struct {
	queries, table, dScores           matrix
	positives                         driver.Pointer
	negatives, gradient               matrix
	factors                           factors
	firstFactored                     driver.Pointer
	extent                            extent
	pairs                             driver.Pointer
	starts                            matrix
	segmentTokens                     int64
	items, candidates, parts, runBits int32
}

var (
	sampledSortKernel = newKernel[sampledGradientParams]("sampled_gradient", "sampled_gradient_sort")
	sampledAddKernel  = newKernel[sampledGradientParams]("sampled_gradient", "sampled_gradient_add")
)

// sampledGradient takes a table of up to mostSampledItems.
func (o *operation) sampledGradient(args kernels.SampledSoftmaxBackward) {
	const (
		partPairs               = heldPairs * 7 / 8 // on average, so that few parts have more than fit
		blocksPerMultiprocessor = 2
		runBits                 = 3
		runsForBalance          = 64
	)
	items, pairs := args.DTable.Rows, args.DScores.Rows*args.DScores.Cols
	if items == 0 || pairs == 0 {
		return
	}
	segments := number.CeilDiv(pairs, heldPairs)
	parts := max(number.CeilDiv(pairs, partPairs), number.CeilDiv(items, heldPairs))
	parts = min(number.RoundUp(parts, blocksPerMultiprocessor*o.multiprocessors), items, heldPairs)
	params := &sampledGradientParams{
		queries: o.matrix(o.input(args.Queries)), table: o.matrix(o.input(args.Table)), dScores: o.matrix(args.DScores),
		positives: o.address(args.Positives), negatives: o.matrix(args.Negatives), gradient: o.matrix(o.update(args.DTable)),
		factors: o.factors(args.Factors), firstFactored: o.address(args.FirstFactored), extent: o.extent(args.Queries, args.Live),
		pairs: o.address(o.scratch(kernels.I64, segments, heldPairs)), starts: o.matrix(o.scratch(kernels.BF16, segments, parts+1)),
		segmentTokens: heldPairs << 20 / int64(args.DScores.Cols), items: int32(items), candidates: int32(args.DScores.Cols), parts: int32(parts),
	}
	if items >= runsForBalance*parts<<runBits {
		params.runBits = runBits
	}
	sampledSortKernel.launch(o, driver.Grid{Blocks: segments, Threads: maxTeam, SharedBytes: sorterBytes}, params)
	sampledAddKernel.launch(o, driver.Grid{Blocks: parts, Threads: maxTeam, SharedBytes: partBytes}, params)
}
