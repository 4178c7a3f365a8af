package kernels_test

import (
	"testing"

	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

func TestCases(t *testing.T) { testenv.Devices(t, kerneltest.Run) }

func TestSameBits(t *testing.T) { testenv.Deterministic(t, kerneltest.RunDeterministic) }

func BenchmarkGPU(b *testing.B) { kerneltest.Benchmark(b, testenv.GPU(b)) }
