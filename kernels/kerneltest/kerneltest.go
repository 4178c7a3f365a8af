package kerneltest

import (
	"cmp"
	"os"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/attention"
	"github.com/transducer/transducer/kernels/kerneltest/internal/chain"
	"github.com/transducer/transducer/kernels/kerneltest/internal/contract"
	"github.com/transducer/transducer/kernels/kerneltest/internal/elementwise"
	"github.com/transducer/transducer/kernels/kerneltest/internal/embedding"
	"github.com/transducer/transducer/kernels/kerneltest/internal/fold"
	"github.com/transducer/transducer/kernels/kerneltest/internal/gemm"
	"github.com/transducer/transducer/kernels/kerneltest/internal/loss"
	"github.com/transducer/transducer/kernels/kerneltest/internal/norm"
	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/internal/search"
)

var families = []rig.Family{
	contract.Family,
	elementwise.Family,
	norm.Family,
	embedding.Family,
	quantize.Family,
	gemm.Family,
	chain.Family,
	fold.Family,
	attention.Family,
	loss.Family,
	search.Family,
}

// Run checks device against every case, in subtests named Operation/case. Cases of
// several gigabytes run only with TRANSDUCER_LARGE=1.
func Run(t *testing.T, device kernels.Device) {
	var operations []rig.Operation
	for _, f := range families {
		operations = append(operations, f.Operations...)
	}
	run(t, device, operations)
}

// RunAttention is [Run] for the cases of attention alone.
func RunAttention(t *testing.T, device kernels.Device) { run(t, device, attention.Family.Operations) }

// RunSearch is [Run] for the cases of search alone.
func RunSearch(t *testing.T, device kernels.Device) { run(t, device, search.Family.Operations) }

// RunFolds is [Run] for the pairs of links that are too wide for a chain.
func RunFolds(t *testing.T, device kernels.Device) { run(t, device, fold.Family.Operations) }

// RunProducts checks a few deep products of one kind: "nt", "nn" or "tn" in the device's float type,
// or "block", "row" or "gradient" in FP8. A back end repeats them for each way in which it can tile one.
func RunProducts(t *testing.T, device kernels.Device, kind string) {
	cases, ok := gemm.TilingCases[kind]
	if !ok {
		t.Fatalf("there are no products of the kind %q", kind)
	}
	run(t, device, []rig.Operation{{Name: kind, Cases: cases}})
}

func run(t *testing.T, device kernels.Device, operations []rig.Operation) {
	var broken error // after a fault every later case would fail too, and bury the cause
	for _, operation := range operations {
		t.Run(operation.Name, func(t *testing.T) {
			l := rig.List{Random: rig.Seeded(operation.Name)}
			operation.Cases(&l)
			for _, c := range l.Cases {
				t.Run(c.Name, func(t *testing.T) {
					if broken != nil {
						t.Skipf("an earlier case broke the device: %v", broken)
					}
					if c.Large && os.Getenv("TRANSDUCER_LARGE") != "1" {
						t.Skip("set TRANSDUCER_LARGE=1 to run large cases")
					}
					if c.F16 && device.Info().Float != kernels.BF16 {
						t.Skip("this device refuses F16")
					}
					r := rig.New(device, c.Name, c.Variant)
					defer r.Free()
					c.Run(r)
					broken = device.Wait()
					if err := cmp.Or(r.Err(), broken); err != nil {
						t.Error(err)
					}
				})
			}
		})
	}
}
