// Package gemm holds the cases of matrix multiplication, in the device's float type and in FP8.
package gemm

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "MatMul", Cases: matMulCases},
		{Name: "MatMulFP8", Cases: matMulFP8Cases},
	},
	Deterministic: func(l *rig.List) {
		l.Add("MatMul,TN", matMulCase{layout: kernels.TN, rows: rig.Whole(20000), n: 72, inner: 50}.run)
		l.Add("MatMul,NT", matMulCase{layout: kernels.NT, rows: rig.Whole(64), n: 136, inner: 8200}.run)
		l.Add("MatMulFP8,block", matMulFP8Case{scaling: blockScaling, m: rig.Whole(64), n: 136, k: 8200}.run)
		l.Add("MatMulFP8,accumulate", accumulateCase{40, 72, rig.Whole(8192)}.run)
	},
}
