package kernels_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// overwriteColumn fills a 2×3 tensor with 1 to 6, and then its middle column through a view.
func overwriteColumn[E kernels.Element](t *testing.T, device kernels.Device, dtype kernels.DType) {
	t.Helper()
	tensor, err := kernels.NewTensor(device, dtype, 2, 3)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(kernels.Upload(device, tensor, []E{1, 2, 3, 4, 5, 6}), kernels.Upload(device, tensor.SliceCols(1, 1), []E{8, 9})); err != nil {
		t.Fatal(err)
	}
	for view, want := range map[kernels.Tensor][]E{tensor: {1, 8, 3, 4, 9, 6}, tensor.SliceRows(1, 1): {4, 9, 6}, tensor.SliceRows(1, 0): {}} {
		if got, err := kernels.Download[E](device, view); err != nil || !slices.Equal(got, want) {
			t.Errorf("%v: got %v and %v, want %v", view, got, err, want)
		}
	}
}

func TestTransfersFollowViews(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		overwriteColumn[float32](t, device, kernels.F32)
		overwriteColumn[float32](t, device, kernels.BF16)
		overwriteColumn[byte](t, device, kernels.E4M3)
		overwriteColumn[int32](t, device, kernels.I32)
		overwriteColumn[int64](t, device, kernels.I64)
	})
}

func TestBadTransfersAndShapesAreRefused(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		tensor, err := kernels.NewTensor(device, kernels.F32, 2, 3)
		if err != nil {
			t.Fatal(err)
		}
		create := func(dtype kernels.DType, rows, cols int) error {
			_, err := kernels.NewTensor(device, dtype, rows, cols)
			return err
		}
		for name, err := range map[string]error{
			"too few values":  kernels.Upload(device, tensor, make([]float32, 5)),
			"another type":    kernels.Upload(device, tensor, make([]int32, 6)),
			"past the buffer": kernels.Upload(device, tensor.SliceRows(1, 2), make([]float32, 6)),
			"no tensor":       kernels.Upload(device, kernels.Tensor{}, []float32{}),
			"unknown type":    create(0, 1, 1),
			"negative rows":   create(kernels.F32, -1, 1),
			"overflow":        create(kernels.F32, 1<<40, 1<<40),
		} {
			if !errors.Is(err, kernels.ErrInvalid) {
				t.Errorf("%s: got %v, want ErrInvalid", name, err)
			}
		}
	})
}
