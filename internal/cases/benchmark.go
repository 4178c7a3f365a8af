package cases

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/reference"
	"github.com/transducer/transducer/kernels"
)

// Kernel is one timed operation.
type Kernel struct {
	Case    string // such as "H1"
	Variant string // "forward" or "backward"; "block", "row" or the device's float type
	Work    string // the shape, in words
	FLOPs   float64
	run     func(*rig)
}

// Kernels lists the kernel benchmarks for a device that computes in float.
func Kernels(float kernels.DType) []Kernel {
	return slices.Concat(
		attentionKernels("H1", 1024, 8, 32, 200, timeline{}),
		attentionKernels("H2", 1024, 4, 64, 200, timeline{}),
		attentionKernels("H3", 128, 8, 64, 2048, timeline{}),
		attentionKernels("H7", 1024, 8, 32, 200, sortedTimes),
		attentionKernels("H8", 128, 8, 64, 2048, sortedTimes),
		productKernels("G1", 4096, 4096, 7168, float),
		productKernels("G2", 4096, 7168, 2048, float),
		productKernels("G3", 32768, 2048, 512, float),
		productKernels("G4", 32768, 512, 1536, float),
		productKernels("G5", 128, 4096, 7168, float),
	)
}

// Measure times the kernel so many times after one untimed run. It fails if what
// the last run wrote is wrong.
func (k Kernel) Measure(device kernels.Device, runs int) ([]time.Duration, error) {
	var times []time.Duration
	r := newRig(device, k.Case, padded)
	defer r.free()
	r.repeat = func(operation func() error) {
		for range runs {
			elapsed, err := device.Time(operation)
			if !r.ok(err) {
				return
			}
			times = append(times, elapsed)
		}
	}
	k.run(r)
	return times, r.err()
}

// Median is the middle of some times.
func Median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Runs is how many timed runs a figure is the median of.
const Runs = 30

// Benchmark times each kernel, in sub-benchmarks named Case/variant. Whatever
// -benchtime says, a figure is the median of [Runs] on the device's own clock.
func Benchmark(b *testing.B, device kernels.Device) {
	for _, k := range Kernels(device.Info().Float) {
		var median time.Duration
		b.Run(k.Case+"/"+k.Variant, func(b *testing.B) {
			if median == 0 {
				times, err := k.Measure(device, Runs)
				if len(times) == Runs && err != nil {
					b.Logf("took %v, with a wrong result", Median(times))
				}
				if err != nil {
					b.Fatal(err)
				}
				median = Median(times)
			}
			b.ReportMetric(float64(median), "ns/op")
			b.ReportMetric(k.FLOPs/median.Seconds()/1e12, "TFLOP/s")
		})
	}
}

func attentionKernels(name string, sequences, heads, size, longest int, times timeline) []Kernel {
	c := attentionCase{heads: tightHeads(heads, size), lengths: Jagged(sequences, longest), times: times, positions: longest + 11, sampled: 100}
	work := fmt.Sprintf("%d × jagged %d, %d heads of %d", sequences, longest, heads, size)
	if times.name != "" {
		work += ", bias"
	}
	flops := 0.0
	for _, length := range c.lengths {
		flops += float64(4 * heads * size * length * (length + 1) / 2)
	}
	return []Kernel{{name, "forward", work, flops, c.forward}, {name, "backward", work, 2.5 * flops, c.backward}}
}

func productKernels(name string, m, n, k int, float kernels.DType) []Kernel {
	// B repeats too, after a whole number of its blocks.
	const weightPeriod = 3 * 128
	operands := func(r *rig) (a, b matrix) { return r.tall(m, k, 1), r.normal(weightPeriod, k, 1/math.Sqrt(float64(k))) }
	product := func(a, b matrix) matrix {
		narrow := reference.Product(a, b)
		return reference.Generate(narrow.Rows, n, func(row, col int) float64 { return narrow.At(row, col%weightPeriod) })
	}
	fp8 := func(s scaling) func(*rig) {
		return func(r *rig) {
			x, w := operands(r)
			a, b := reference.Quantize(x, s.a, 0), reference.Quantize(w, s.b, 0)
			matMulFP8Case{m: whole(m), n: n, k: k}.check(r, a, b, product(a.Values(), b.Values()))
		}
	}
	wide := func(r *rig) {
		a, b := operands(r)
		args := kernels.MatMul{A: r.input("A", r.float, whole(m), a), B: r.input("B", r.float, whole(n), b)}
		epilogue{}.run(r, whole(m), product(a, b), func(c kernels.Tensor, _ kernels.Epilogue) error {
			args.C = c
			return r.device.MatMul(args)
		})
	}
	work, flops := fmt.Sprintf("M %d, N %d, K %d", m, n, k), 2*float64(m)*float64(n)*float64(k)
	return []Kernel{{name, "block", work, flops, fp8(blockScaling)}, {name, "row", work, flops, fp8(rowScaling)}, {name, float.String(), work, flops, wide}}
}
