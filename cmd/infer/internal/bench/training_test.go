package bench

import (
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

func TestALargeCatalogueHoldsOnlyItsWeights(t *testing.T) {
	const items, weightBytes = 100_000, 100_000 * 128 * 4
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		m := testkit.Must(largeCatalogue("step", items, []int{3, 20}).Measure(t.Context(), device))(t)
		if m.MemoryBytes < weightBytes || m.MemoryBytes > 2*weightBytes {
			t.Errorf("it holds %d bytes, of which the table takes %d", m.MemoryBytes, weightBytes)
		}
	})
}
