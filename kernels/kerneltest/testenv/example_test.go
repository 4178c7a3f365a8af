package testenv_test

import (
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// A test runs on the CPU and on both paths of a GPU, and skips those that the machine lacks.
func ExampleDevices() {
	_ = func(t *testing.T) {
		testenv.Devices(t, func(t *testing.T, device kernels.Device) { kerneltest.Run(t, device) })
	}
}
