package weights

import (
	"testing"

	"gorgonia.org/tensor"

	"github.com/transducer/transducer/internal/testkit"
)

func TestDenseRoundTrip(t *testing.T) {
	for name, original := range must(Read("testdata/python.safetensors")).Tensors {
		dense, err := original.Dense()
		switch name {
		case "empty":
			testkit.Fails(t, err, "no empty tensors")
			continue
		case "e5m2":
			testkit.Fails(t, err, "F8_E5M2")
			continue
		case "f16", "bf16", "e4m3":
			original = FromFloat32(must(original.Float32()), original.Shape...)
		}
		if got := must(FromDense(dense)); !sameTensor(got, original) {
			t.Errorf("%s came back as %v, want %v", name, got, original)
		}
	}
}

func TestFromDenseFollowsViews(t *testing.T) {
	counting := func(shape ...int) *tensor.Dense {
		return must(FromFloat32([]float32{0, 1, 2, 3, 4, 5}, shape...).Dense())
	}
	transposed := func(dense *tensor.Dense) *tensor.Dense {
		if err := dense.T(); err != nil {
			t.Fatal(err)
		}
		return dense
	}
	columnMajor := func(shape ...int) *tensor.Dense {
		return tensor.New(tensor.WithShape(shape...), tensor.WithBacking([]float32{0, 1, 2, 3, 4, 5}), tensor.AsFortran(nil))
	}
	for dense, want := range map[*tensor.Dense]Tensor{
		transposed(counting(2, 3)):                                      FromFloat32([]float32{0, 3, 1, 4, 2, 5}, 3, 2),
		transposed(counting(1, 6)):                                      FromFloat32([]float32{0, 1, 2, 3, 4, 5}, 6, 1),
		must(counting(2, 3).Slice(nil, tensor.S(1, 3))).(*tensor.Dense): FromFloat32([]float32{1, 2, 4, 5}, 2, 2),
		must(counting(2, 3).Slice(nil, tensor.S(1))).(*tensor.Dense):    FromFloat32([]float32{1, 4}),
		columnMajor(2, 3):                                               FromFloat32([]float32{0, 2, 4, 1, 3, 5}, 2, 3),
		columnMajor(1, 6):                                               FromFloat32([]float32{0, 1, 2, 3, 4, 5}, 1, 6),
	} {
		if got := must(FromDense(dense)); !sameTensor(got, want) {
			t.Errorf("got %v %v, want %v %v", got.Shape, must(got.Float32()), want.Shape, must(want.Float32()))
		}
	}
	_, err := FromDense(tensor.New(tensor.WithBacking([]string{"a", "b"})))
	testkit.Fails(t, err, "no element type string")
}
