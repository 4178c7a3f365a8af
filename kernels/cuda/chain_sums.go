package cuda

import (
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// These are the structs of src/chain/chain_sums.cu.
type (
	sumJob struct {
		a, b                 columns
		c                    matrix
		columnSums           driver.Pointer
		endTile, tilesAcross int32
	}
	sumsParams struct {
		extent extent
		jobs   [maxSumJobs]sumJob
	}
)

const maxSumJobs = 48

// sumKernel takes tiles of groups × panels boxes. So many of its blocks share a multiprocessor.
type sumKernel struct {
	kernel[sumsParams]
	groups, panels, stages, resident int
}

var sumKernels = []sumKernel{
	{newHopperKernel[sumsParams]("chain_sums", "chain_sums_64"), 1, 1, 4, 3},
	{newHopperKernel[sumsParams]("chain_sums", "chain_sums_128"), 2, 2, 6, 1},
	{newHopperKernel[sumsParams]("chain_sums", "chain_sums_256"), 2, 4, 4, 1},
}

// weightSum is a product with layout TN, and where the sums of its A's columns are added, if anywhere.
type weightSum struct {
	kernels.MatMul
	columnSums kernels.Tensor
}

// gatheredSums is some links that only add to sums over the same rows, so that their order is free.
type gatheredSums struct {
	links    int
	products []weightSum
	others   []kernels.Link // column sums of what no product reads
}

func gatherSums(links []kernels.Link) (g gatheredSums) {
	var read, written []kernels.Tensor
	for _, link := range links {
		product, isProduct := link.Op.(kernels.MatMul)
		sum, isSum := link.Op.(kernels.ColumnSum)
		read, written = append(read, product.A, product.B, sum.X), append(written, product.C, sum.Sum)
		switch {
		case mayOverlap(read, written):
			return g
		case isSum:
			if i := slices.IndexFunc(g.products, func(p weightSum) bool { return p.A == sum.X && p.Live == sum.Live && !p.columnSums.Present() }); i >= 0 {
				g.products[i].columnSums = sum.Sum
			} else {
				g.others = append(g.others, link)
			}
		case isProduct && product.Layout == kernels.TN && whole(product.A, product.B, product.C) && len(g.products) < maxSumJobs &&
			(g.products == nil || product.Live == g.products[0].Live && product.A.Rows == g.products[0].A.Rows):
			g.products = append(g.products, weightSum{MatMul: product})
		default:
			return g
		}
		g.links++
	}
	return g
}

// sumSplits returns the parts to cut each tile's steps into, so that waves of so many blocks end soonest.
func sumSplits(tiles, steps, wave int) int {
	const endSteps = 10 // what it costs a block to start, and to add its tile to C
	cost := func(splits int) int {
		return number.CeilDiv(tiles*splits, wave) * (number.CeilDiv(steps, splits) + endSteps)
	}
	best := 1
	for splits := 2; splits <= min(steps/4, wave); splits++ {
		if cost(splits) < cost(best) {
			best = splits
		}
	}
	return best
}

// launchSums gives each product to the narrowest kernel whose tile spans its B, or to the widest.
func (o *operation) launchSums(g gatheredSums) {
	const onesBytes = 2048
	narrower := 0
	for i, k := range sumKernels {
		var params sumsParams
		jobs, tiles, rows := params.jobs[:0], 0, 0
		for _, p := range g.products {
			if p.B.Cols <= narrower || p.B.Cols > k.panels*panelCols && i < len(sumKernels)-1 {
				continue
			}
			across := number.CeilDiv(p.B.Cols, k.panels*panelCols)
			tiles += across * number.CeilDiv(p.A.Cols, k.groups*panelCols)
			jobs = append(jobs, sumJob{o.columns(p.A), o.columns(p.B), o.matrix(p.C), o.address(p.columnSums), int32(tiles), int32(across)})
			params.extent, rows = o.extent(p.A, p.Live), p.A.Rows
		}
		narrower = k.panels * panelCols
		k.launch(o, driver.Grid{
			Blocks: tiles, BlocksY: sumSplits(tiles, number.CeilDiv(rows, panelCols), o.multiprocessors*k.resident),
			Threads: (k.groups + 1) * groupThreads, SharedBytes: onesBytes + k.stages*(k.groups+k.panels)*boxBytes,
		}, &params)
	}
}
