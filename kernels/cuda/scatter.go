package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// scatterParams is ScatterParams in src/embedding/scatter.cu, which explains its fields.
type scatterParams struct {
	tokens                                       matrix
	dropout                                      dropout
	firstPicks                                   driver.Pointer
	otherPicks, weights, table, gradient         matrix
	totals, counts, starts, ranks, sorted        driver.Pointer
	tokenMagnitudes, itemMagnitudes, pickedItems driver.Pointer
	factors                                      factors
	firstFactored                                driver.Pointer
	extent                                       extent
	items, picks                                 int32
	weight                                       float32
}

var (
	scatterMeasureKernel    = newKernel[scatterParams]("scatter", "scatter_measure")
	scatterCountKernel      = newKernel[scatterParams]("scatter", "scatter_count")
	scatterFactorKernel     = newKernel[scatterParams]("scatter", "scatter_factor")
	scatterClaimKernel      = newKernel[scatterParams]("scatter", "scatter_claim")
	scatterSortKernel       = newKernel[scatterParams]("scatter", "scatter_sort")
	scatterAddSparseKernel  = newKernel[scatterParams]("scatter", "scatter_add_sparse")
	scatterAddCrowdedKernel = newKernel[scatterParams]("scatter", "scatter_add_crowded")
)

// scatter adds tokens to the rows of gradient that they pick, with the same bits
// on every run. params holds the tokens, with their extent, picks and weights.
func (o *operation) scatter(params *scatterParams, gradient kernels.Tensor) {
	const (
		warpThreads       = 32
		totalsWords       = 3
		mostForTeam       = 256 // kMostForTeam
		inFlight          = 8   // kInFlight
		mostPairsToFactor = 2   // an item, beyond which few are picked just once
	)
	tokens, items, cols := int(params.extent.rows), gradient.Rows, gradient.Cols
	pairs := tokens * int(params.picks)
	if items == 0 || pairs == 0 || cols == 0 {
		return
	}
	words := func(count int) driver.Pointer { return o.address(o.scratch(kernels.I32, 1, count)) }
	zeroed := o.scratch(kernels.I32, 1, totalsWords+2*items)
	params.gradient, params.items = o.matrix(o.update(gradient)), int32(items)
	params.totals, params.counts = o.address(zeroed), o.address(zeroed.SliceCols(totalsWords, items))
	params.starts, params.ranks, params.sorted = words(items), words(pairs), words(2*pairs)
	params.itemMagnitudes = o.address(zeroed.SliceCols(totalsWords+items, items))
	params.tokenMagnitudes, params.pickedItems = words(tokens), words(items)
	o.zero(zeroed)
	scatterMeasureKernel.launch(o, threadGrid(tokens*warpThreads), params)
	scatterCountKernel.launch(o, threadGrid(pairs), params)
	if params.factors.weights != 0 && pairs <= mostPairsToFactor*items {
		scatterFactorKernel.launch(o, rowGrid(tokens*number.CeilDiv(int(params.picks), inFlight), cols), params)
	}
	scatterClaimKernel.launch(o, threadGrid(items), params)
	scatterSortKernel.launch(o, threadGrid(pairs), params)
	sparse := rowGrid(min(items, pairs), min(cols, kernels.MaxRowWidth))
	sparse.BlocksY = number.CeilDiv(cols, kernels.MaxRowWidth)
	scatterAddSparseKernel.launch(o, sparse, params)
	scatterAddCrowdedKernel.launch(o, driver.Grid{Blocks: min(items, pairs/(mostForTeam+1)), BlocksY: sparse.BlocksY, Threads: maxTeam}, params)
}
