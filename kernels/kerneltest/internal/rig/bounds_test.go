package rig

import (
	"math"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func TestBounds(t *testing.T) {
	exact := reference.Matrix{Rows: 1, Cols: 2, Data: []float64{-3, 1}}
	off := reference.Matrix{Rows: 1, Cols: 2, Data: []float64{-3, 1.25}}
	narrow, wide := Rig{Float: kernels.BF16}, Rig{Float: kernels.F32}
	for name, pair := range map[string][2]float64{
		"f32":            {wide.Bound(GradientFactor, exact, off), 3e-4},
		"bf16 value":     {narrow.Bound(ValueFactor, exact, off), 0.5},
		"bf16 gradient":  {narrow.Bound(GradientFactor, exact, off), 1.25},
		"lucky rounding": {narrow.Bound(ValueFactor, exact, exact), 0x1p-6},
		"zeros":          {narrow.Bound(ValueFactor, reference.New(1, 2), off), 0},
	} {
		if math.Abs(pair[0]-pair[1]) > 1e-15 {
			t.Errorf("%s: the bound is %v, want %v", name, pair[0], pair[1])
		}
	}
}
