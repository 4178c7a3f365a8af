package cuda_test

import (
	"testing"

	"github.com/transducer/transducer/internal/cases"
	"github.com/transducer/transducer/internal/cases/testenv"
	"github.com/transducer/transducer/kernels/cuda"
)

// With few multiprocessors, small cases take the paths of large ones: wide tiles,
// grouped heads, and many laps of each persistent block.
func TestCasesOnFewMultiprocessors(t *testing.T) {
	device := testenv.GPU(t)
	cuda.SetMultiprocessors(device, 2)
	cases.Run(t, device)
}
