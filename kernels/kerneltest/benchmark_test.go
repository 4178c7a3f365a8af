package kerneltest

import (
	"testing"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/attention"
	"github.com/transducer/transducer/kernels/kerneltest/internal/gemm"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

func TestSmallKernelsAreMeasured(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for _, k := range publish(
			attention.HSTUKernels("H", Jagged(5, 300), 2, 16, true, true), attention.SDPAKernels("S", Jagged(3, 300), 2, 16, true),
			gemm.Kernels("G", 8, 512, 128, device.Info().Float),
		) {
			if timing, err := k.Measure(t.Context(), device); err != nil || timing.Runs == 0 {
				t.Errorf("%s/%s: got %+v and %v", k.Case, k.Pass, timing, err)
			}
		}
	})
}

func TestRepeatTakesTheMedian(t *testing.T) {
	for unit, want := range map[time.Duration]Timing{
		time.Millisecond: {15500 * time.Microsecond, 30},
		time.Second:      {2500 * time.Millisecond, 4},
		time.Minute:      {2 * time.Minute, 3},
	} {
		var elapsed time.Duration
		got, err := Repeat(t.Context(), func() (time.Duration, error) {
			elapsed += unit
			return elapsed, nil
		})
		if err != nil || got != want {
			t.Errorf("runs of 1, 2, 3… × %v: got %+v and %v, want %+v", unit, got, err, want)
		}
	}
}
