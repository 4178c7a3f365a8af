package elementwise

import (
	"errors"
	"strings"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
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
		r := rig.New(faulty{device, fault}, "fault", rig.Padded)
		RunAdd(r, rig.UsualShape, "")
		if err := errors.Join(r.Err(), device.Close()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant a failure with %q", err, want)
		}
	}
}
