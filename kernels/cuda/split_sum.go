package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

type addSplitsParams struct {
	parts, sum        matrix
	rows, cols        int32
	splits, splitRows int32
}

var addSplitsKernel = newKernel[addSplitsParams]("elementwise", "add_splits")

// splitSum returns where several splits of a sum should add their F32 parts, split i from
// row i × splitRows on. That is sum itself, unless their race would make the result vary:
// then each gets zeroed rows of its own, a multiple of rowUnit, which are added in order at the end.
func (o *operation) splitSum(sum kernels.Tensor, splits, rowUnit int) (parts kernels.Tensor, splitRows int32) {
	if !o.deterministic || splits <= 1 {
		return o.update(sum), 0
	}
	rows := number.RoundUp(sum.Rows, rowUnit)
	parts = o.scratch(kernels.F32, splits*rows, sum.Cols)
	o.zero(parts)
	o.writeBacks = append(o.writeBacks, func() {
		addSplitsKernel.launch(o, threadGrid(sum.Rows*sum.Cols), &addSplitsParams{
			o.matrix(parts), o.matrix(sum), int32(sum.Rows), int32(sum.Cols), int32(splits), int32(rows),
		})
	})
	return parts, int32(rows)
}
