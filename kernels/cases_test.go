package kernels_test

import (
	"testing"

	"github.com/transducer/transducer/internal/cases"
	"github.com/transducer/transducer/internal/cases/testenv"
)

func TestCases(t *testing.T) { testenv.Devices(t, cases.Run) }

func TestSameBits(t *testing.T) { testenv.Deterministic(t, cases.RunDeterministic) }

func BenchmarkGPU(b *testing.B) { cases.Benchmark(b, testenv.GPU(b)) }
