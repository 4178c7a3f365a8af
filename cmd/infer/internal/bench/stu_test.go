package bench

import (
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/layers"
)

func tinyStacks() map[string]Benchmark {
	forward := stuStack{STUConfig: layers.STUConfig{Dim: 32, Heads: 2, KeySize: 64, Divisor: 40}, depth: 2, lengths: []int{9, 1, 30}}
	step, fp8 := forward, forward
	step.backward, fp8.fp8 = true, true
	return map[string]Benchmark{"forward": {run: forward.run}, "step": {run: step.run}, "fp8": {run: fp8.run}}
}

func TestSTUIsMeasured(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for pass, b := range tinyStacks() {
			if m, err := b.Measure(t.Context(), device); err != nil || m.Runs < 3 || m.MemoryBytes == 0 {
				t.Errorf("%s: got %+v and %v", pass, m, err)
			}
		}
	})
}

func TestWrongSTUIsNotReported(t *testing.T) {
	device := inattentive{cpu.New()}
	testkit.CloseLater(t, device)
	for pass, b := range tinyStacks() {
		if m, err := b.Measure(t.Context(), device); err == nil {
			t.Errorf("%s: got %+v, want an error", pass, m)
		}
	}
}
