package cuda

import (
	"unsafe"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// tiledBiasParams is TiledBiasParams in src/attention/attention_params.cuh.
type tiledBiasParams struct {
	attentionParams
	_                        [(64 - unsafe.Sizeof(attentionParams{})%64) % 64]byte
	biasTiles, gradientTiles driver.Pointer
}

var (
	tiledBiasKernels = map[attentionShape]kernel[tiledBiasParams]{
		{kernels.BF16, singlePass, 32, 1}: newHopperKernel[tiledBiasParams]("hstu_tiled_bias", "hstu_tiled_bias_32"),
		{kernels.BF16, singlePass, 64, 1}: newHopperKernel[tiledBiasParams]("hstu_tiled_bias", "hstu_tiled_bias_64"),
	}
	buildBiasTilesKernel   = newHopperKernel[tiledBiasParams]("hstu_tiled_bias", "build_bias_tiles")
	sumGradientTilesKernel = newHopperKernel[tiledBiasParams]("hstu_tiled_bias", "sum_gradient_tiles")
)

// planTiledBias returns false unless a single pass with tiles of the time and position bias may beat the two passes of s.
func (d *device) planTiledBias(w attentionWork, s attentionShape) (attentionPlan, bool) {
	// Fewer heads do not repay the tiles. More would round the gradient's too often, since each head's share is added in bf16.
	const leastHeads, mostHeads = 5, 16
	long := attentionShape{s.dtype, singlePass, s.width, 1}
	if _, ok := tiledBiasKernels[long]; !ok || d.ampere || d.deterministic || w.heads > mostHeads {
		return attentionPlan{}, false
	}
	if d.forced.teams {
		return d.plan(w, long, 1, max(d.forced.longKeys, 1)), true
	}
	// The bias slows both kinds of pass about alike. A batch that gives way still costs four launches, so only a causal mask is reckoned with.
	const longKeys = 384
	keys := w.causalKeysMet()
	pays := w.heads >= leastHeads && keys >= longKeys && keys <= w.mostTiledKeys(s.width) && d.micros(w, long, 1, true) < d.micros(w, s, 1, true)
	return d.plan(w, long, 1, longKeys), pays
}

// mostTiledKeys is how many keys the mean query may meet if the bias is tiled. That allows
// for uneven lengths, and keeps the tiles' memory linear in the tokens.
func (w attentionWork) mostTiledKeys(width int) int {
	const scoresPerValue = 4 // of Q
	tiles := number.CeilDiv(3*w.meanTiles(w.Keys), 2)
	if w.Longest > 0 {
		tiles = min(tiles, number.CeilDiv(w.Longest, schedule.Tile))
	}
	return min(tiles*schedule.Tile, scoresPerValue*w.heads*width)
}

// singlePassWithTiledBias launches the kernels of src/attention/hstu_tiled_bias.cu. It leaves params fit for the two passes, which take any other batch.
func (o *operation) singlePassWithTiledBias(w attentionWork, plan attentionPlan, params *attentionParams) {
	const warpgroup, tileValues, builders, summers = 128, schedule.Tile * schedule.Tile, 6, 5 // blocks of a multiprocessor
	mostKeys := w.mostTiledKeys(plan.shape.width)
	tiles := number.CeilDiv((mostKeys+1)*w.Queries, tileValues)
	params.longKeys, params.mostKeys = int32(plan.longKeys), int32(mostKeys)
	gradientBytes := tiles * tileValues * kernels.BF16.Size()
	o.reserveZeros(gradientBytes + sumBytes(w, plan))
	single := o.prepareSinglePass(w, plan, params, params.alpha*params.scale/2)
	tiled := tiledBiasParams{
		attentionParams: *params,
		biasTiles:       o.address(o.scratch(kernels.BF16, tiles, tileValues)), gradientTiles: o.zeros(gradientBytes),
	}
	grid := func(blocks int) driver.Grid {
		return driver.Grid{Blocks: min(blocks*o.multiprocessors, tiles), Threads: warpgroup}
	}
	buildBiasTilesKernel.launch(o, grid(builders), &tiled)
	launchAttention(o, tiledBiasKernels, plan, &tiled, &tiled.attentionParams)
	o.finishSinglePass(single)
	sumGradientTilesKernel.launch(o, grid(summers), &tiled)
}
