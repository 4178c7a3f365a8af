package kernels_test

import (
	"testing"

	"github.com/transducer/transducer/internal/cases"
	"github.com/transducer/transducer/internal/cases/testenv"
	"github.com/transducer/transducer/kernels"
)

func TestCases(t *testing.T) { testenv.Devices(t, cases.Run) }

func TestSameBits(t *testing.T) { testenv.Deterministic(t, cases.RunDeterministic) }

func TestDeterministicCases(t *testing.T) {
	testenv.Deterministic(t, func(t *testing.T, device kernels.Device) {
		if device.Info().ID == "cpu" {
			t.Skip("the CPU has one mode, which TestCases covers")
		}
		cases.Run(t, device)
	})
}

func BenchmarkGPU(b *testing.B) { cases.Benchmark(b, testenv.GPU(b)) }
