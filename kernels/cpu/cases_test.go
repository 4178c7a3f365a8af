//go:build !race

package cpu

import (
	"testing"

	"github.com/transducer/transducer/kernels/kerneltest"
)

// TestCases splits work as a larger machine would, whatever this one has. The
// race detector, under which the list takes minutes, meets it in package kernels.
func TestCases(t *testing.T) { kerneltest.Run(t, open(t, 7)) }
