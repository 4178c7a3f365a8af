package kerneltest

import (
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// RunDeterministic checks that each operation that sums in parallel writes the same bits
// in 30 runs, and that they are right. The inputs are large enough for the order to vary if it can.
func RunDeterministic(t *testing.T, device kernels.Device) {
	var l rig.List
	for _, f := range families {
		if f.Deterministic != nil {
			f.Deterministic(&l)
		}
	}
	for _, c := range l.Cases {
		t.Run(c.Name, func(t *testing.T) {
			r := rig.New(device, c.Name, c.Variant)
			defer r.Free()
			r.Repeat = r.ExpectSameBits
			c.Run(r)
			if err := r.Err(); err != nil {
				t.Error(err)
			}
		})
	}
}
