package cuda_test

import (
	"runtime"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// eachPath runs subtests named as those of testenv.Devices, but for the CPU's.
func eachPath(t *testing.T, deterministic bool, run func(*testing.T, kernels.Device)) {
	for i, name := range []string{"gpu", "ampere"} {
		t.Run(name, func(t *testing.T) {
			run(t, testenv.GPUWith(t, cuda.Options{Deterministic: deterministic, Ampere: i == 1}))
		})
	}
}

// With few multiprocessors, small cases take the paths of large ones: wide tiles,
// grouped heads, a single backward pass, and many laps of each persistent block.
func TestCasesOnFewMultiprocessors(t *testing.T) {
	eachPath(t, false, func(t *testing.T, device kernels.Device) {
		cuda.SetMultiprocessors(device, 2)
		cuda.ForceTeams(device, 0, 0)
		kerneltest.Run(t, device)
		checkZeros(t, device)
	})
}

// About half of attention's cases meet so many keys, so each kind of backward pass gives way to the other.
func TestCasesWithSplitJobs(t *testing.T) {
	eachPath(t, false, func(t *testing.T, device kernels.Device) {
		cuda.SetMultiprocessors(device, 3)
		cuda.ForceTeams(device, 4, 170)
		kerneltest.RunAttention(t, device)
		checkZeros(t, device)
	})
}

// Small cases would otherwise give each head a job, and each strip a block.
func TestCasesInStrips(t *testing.T) {
	eachPath(t, false, func(t *testing.T, device kernels.Device) {
		cuda.SetMultiprocessors(device, 1)
		cuda.ForceStrips(device)
		kerneltest.RunAttention(t, device)
	})
}

// Small cases have too few sequences to take them whole. With two blocks, each worker has several.
func TestCasesInWholeSequences(t *testing.T) {
	device := testenv.GPU(t)
	cuda.SetMultiprocessors(device, 2)
	cuda.ForceWholes(device)
	kerneltest.RunAttention(t, device)
}

func TestWholeSequencesRepeatTheirBits(t *testing.T) {
	device := testenv.GPUWith(t, cuda.Options{Deterministic: true})
	cuda.SetMultiprocessors(device, 2)
	cuda.ForceWholes(device)
	kerneltest.RunDeterministic(t, device)
}

// Most cases have so few queries that each would read the items for itself.
func TestCasesInSweeps(t *testing.T) {
	eachPath(t, false, func(t *testing.T, device kernels.Device) {
		cuda.ForceSweeps(device)
		kerneltest.RunSearch(t, device)
	})
}

func TestCasesInDeterministicMode(t *testing.T) { eachPath(t, true, kerneltest.Run) }

// The cost model gives few of the tilings to the small cases, so each is forced in turn.
func TestEveryTiling(t *testing.T) {
	testenv.GPU(t)
	tilings, workers := cuda.Tilings(), runtime.GOMAXPROCS(0)
	for worker := range workers { // most of the time goes to the references
		t.Run("", func(t *testing.T) {
			t.Parallel()
			device := testenv.GPU(t)
			if !device.Info().FP8 {
				t.Skip("the tilings are those of the Hopper path")
			}
			for i := worker; i < len(tilings); i += workers {
				cuda.ForceTiling(device, tilings[i])
				t.Run(tilings[i].String(), func(t *testing.T) { kerneltest.RunProducts(t, device, tilings[i].Family) })
			}
		})
	}
}
