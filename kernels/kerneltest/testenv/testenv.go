// Package testenv finds what tests need beyond the repository: a GPU, and data that is not ours to ship.
package testenv

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/cuda"
)

// Devices runs subtests named "cpu", "gpu" and "ampere", each on a device of its own.
// The last is the first GPU again, forced onto the Ampere path.
func Devices(t *testing.T, run func(t *testing.T, device kernels.Device)) { eachDevice(t, false, run) }

// Deterministic is [Devices] with the GPUs in deterministic mode.
func Deterministic(t *testing.T, run func(t *testing.T, device kernels.Device)) {
	eachDevice(t, true, run)
}

func eachDevice(t *testing.T, deterministic bool, run func(t *testing.T, device kernels.Device)) {
	t.Run("cpu", func(t *testing.T) { run(t, closeAfter(t, cpu.New())) })
	t.Run("gpu", func(t *testing.T) { run(t, GPUWith(t, cuda.Options{Deterministic: deterministic})) })
	t.Run("ampere", func(t *testing.T) { run(t, GPUWith(t, cuda.Options{Deterministic: deterministic, Ampere: true})) })
}

// GPU opens the first GPU until the test ends. Without one it skips the test, or
// fails it under TRANSDUCER_REQUIRE_GPU=1.
func GPU(t testing.TB) kernels.Device {
	t.Helper()
	return GPUWith(t, cuda.Options{})
}

// GPUWith is [GPU] with options.
func GPUWith(t testing.TB, options cuda.Options) kernels.Device {
	t.Helper()
	device, err := cuda.Open(0, options)
	if errors.Is(err, cuda.ErrUnavailable) && os.Getenv("TRANSDUCER_REQUIRE_GPU") != "1" {
		t.Skipf("needs a GPU: %v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return closeAfter(t, device)
}

// Shared returns a path under the folder that TRANSDUCER_SHARED names, or skips the test.
func Shared(t testing.TB, path ...string) string {
	t.Helper()
	root := os.Getenv("TRANSDUCER_SHARED")
	if root == "" {
		t.Skipf("set TRANSDUCER_SHARED to the folder that holds %s", filepath.Join(path...))
	}
	return filepath.Join(root, filepath.Join(path...))
}

func closeAfter(t testing.TB, device kernels.Device) kernels.Device {
	t.Cleanup(func() {
		if err := device.Close(); err != nil {
			t.Errorf("closing the device: %v", err)
		}
	})
	return device
}
