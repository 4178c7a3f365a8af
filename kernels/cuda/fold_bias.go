package cuda

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// foldBiasParams is FoldBiasParams in src/fold/fold_bias.cu.
type foldBiasParams struct {
	product    alignedMatMulParams
	columnSums driver.Pointer
}

var foldBiasKernels = func() map[tile]kernel[foldBiasParams] {
	all := map[tile]kernel[foldBiasParams]{}
	for _, t := range tilesOf(128, 128, 192, 256) {
		all[t] = newHopperKernel[foldBiasParams]("fold_bias", fmt.Sprint("fold_bias_", t))
	}
	return all
}()

// biasFold is a weight's gradient and its bias's, as one launch.
type biasFold struct {
	product product
	plan    productPlan
	sums    kernels.Tensor
}

func (d *device) planBiasFold(weights kernels.MatMul, second kernels.Linkable) (f biasFold, ok bool) {
	bias, _ := second.(kernels.ColumnSum)
	// The blocks race to add their parts.
	if d.deterministic || bias.X != weights.A || bias.Live != weights.Live || !whole(weights.A, weights.C) ||
		mayOverlap([]kernels.Tensor{bias.Sum}, []kernels.Tensor{weights.C}) {
		return f, false
	}
	f.product, f.sums = bf16Product(weights), bias.Sum
	if d.forcedTiling != nil {
		f.plan = f.product.plan(*d.forcedTiling, d.multiprocessors)
	} else {
		f.plan, _ = f.product.choose(d.multiprocessors)
	}
	_, ok = foldBiasKernels[f.plan.tile]
	return f, ok
}

func (f biasFold) launch(o *operation) {
	params := foldBiasParams{columnSums: o.address(f.sums)}
	params.product.matMulParams = o.productParams(&f.product, &f.plan)
	foldBiasKernels[f.plan.tile].launch(o, f.plan.grid, &params)
}
