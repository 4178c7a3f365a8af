package gemm

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// Kernels lists the timed forms of one matmul: two scalings of FP8, and the device's float type.
func Kernels(name string, m, n, k int, float kernels.DType) []rig.Timed {
	// B repeats too, after a whole number of its blocks.
	const weightPeriod = 3 * 128
	operands := func(r *rig.Rig) (a, b reference.Matrix) {
		return r.Tall(m, k, 1), r.Normal(weightPeriod, k, 1/math.Sqrt(float64(k)))
	}
	product := func(a, b reference.Matrix) reference.Matrix {
		narrow := reference.Product(a, b)
		return reference.Generate(narrow.Rows, n, func(row, col int) float64 { return narrow.At(row, col%weightPeriod) })
	}
	fp8 := func(s scaling) func(*rig.Rig) {
		return func(r *rig.Rig) {
			x, w := operands(r)
			a, b := reference.Quantize(x, s.a, 0), reference.Quantize(w, s.b, 0)
			matMulFP8Case{m: rig.Whole(m), n: n, k: k}.check(r, a, b, product(a.Values(), b.Values()))
		}
	}
	wide := func(r *rig.Rig) {
		a, b := operands(r)
		args := kernels.MatMul{A: r.Input("A", r.Float, rig.Whole(m), a), B: r.Input("B", r.Float, rig.Whole(n), b)}
		epilogue{}.run(r, rig.Whole(m), product(a, b), func(c kernels.Tensor, _ kernels.Epilogue) error {
			args.C = c
			return r.Device.MatMul(args)
		})
	}
	work, flops := fmt.Sprintf("M %d, N %d, K %d", m, n, k), 2*float64(m)*float64(n)*float64(k)
	return []rig.Timed{
		{Case: name, Pass: "block", Work: work, FLOPs: flops, Run: fp8(blockScaling)},
		{Case: name, Pass: "row", Work: work, FLOPs: flops, Run: fp8(rowScaling)},
		{Case: name, Pass: float.String(), Work: work, FLOPs: flops, Run: wide},
	}
}
