package kerneltest

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// faulty is a device whose Add goes wrong.
type faulty struct {
	kernels.Device
	fault func(device kernels.Device, args kernels.Add) error
}

func (f faulty) Add(args kernels.Add) error { return f.fault(f.Device, args) }

func TestFaultsAreFoundAndLocated(t *testing.T) {
	for want, fault := range map[string]func(kernels.Device, kernels.Add) error{
		"150 wrong (150 NaN, 0 zero)\n  rows 0..149; columns 49": func(device kernels.Device, args kernels.Add) error {
			args.A.Cols, args.B.Cols, args.Out.Cols = 49, 49, 49
			return device.Add(args)
		},
		"Out f32[300, 50], stride 56: written outside the outputs: 150 wrong": func(device kernels.Device, args kernels.Add) error {
			args.A.Cols, args.B.Cols, args.Out.Cols = 51, 51, 51
			return device.Add(args)
		},
		"A f32[300, 50], stride 56: written outside": func(device kernels.Device, args kernels.Add) error {
			return errors.Join(device.Add(args), device.Copy(kernels.Copy{From: args.B, To: args.A}))
		},
		"rows 64..65; columns 0..49": func(device kernels.Device, args kernels.Add) error {
			return errors.Join(device.Add(args), kernels.Upload(device, args.Out.SliceRows(64, 2), make([]float32, 100)))
		},
		"no launch": func(kernels.Device, kernels.Add) error { return errors.New("no launch") },
	} {
		device := cpu.New()
		r := newRig(faulty{device, fault}, "fault", padded)
		usualShape.add(r, "")
		if err := errors.Join(r.err(), device.Close()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant a failure with %q", err, want)
		}
	}
}

func TestBounds(t *testing.T) {
	exact := matrix{Rows: 1, Cols: 2, Data: []float64{-3, 1}}
	off := matrix{Rows: 1, Cols: 2, Data: []float64{-3, 1.25}}
	narrow, wide := rig{float: kernels.BF16}, rig{float: kernels.F32}
	for name, pair := range map[string][2]float64{
		"f32":            {wide.bound(gradientFactor, exact, off), 3e-4},
		"bf16 value":     {narrow.bound(valueFactor, exact, off), 0.5},
		"bf16 gradient":  {narrow.bound(gradientFactor, exact, off), 1.25},
		"lucky rounding": {narrow.bound(valueFactor, exact, exact), 0x1p-6},
		"zeros":          {narrow.bound(valueFactor, reference.New(1, 2), off), 0},
	} {
		if math.Abs(pair[0]-pair[1]) > 1e-15 {
			t.Errorf("%s: the bound is %v, want %v", name, pair[0], pair[1])
		}
	}
}
