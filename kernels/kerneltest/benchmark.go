package kerneltest

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// Kernel is one timed operation.
type Kernel struct {
	Case  string // such as "H1"
	Pass  string // "forward", "backward" or "fp8", a forward pass; "block", "row" or the device's float type
	Work  string // the shape, in words
	FLOPs float64
	run   func(*rig)
}

// Kernels lists the kernel benchmarks for a device that computes in float.
func Kernels(float kernels.DType) []Kernel {
	return slices.Concat(
		attentionKernels("H1", Jagged(1024, 200), 8, 32, timeline{}, false),
		attentionKernels("H2", Jagged(1024, 200), 4, 64, timeline{}, false),
		attentionKernels("H3", Jagged(128, 2048), 8, 64, timeline{}, false),
		attentionKernels("H4", Jagged(128, 2048), 4, 128, timeline{}, false),
		attentionKernels("H5", Jagged(32, 8192), 4, 128, timeline{}, true),
		attentionKernels("H6", slices.Repeat([]int{4096}, 32), 4, 256, timeline{}, true),
		attentionKernels("H7", Jagged(1024, 200), 8, 32, sortedTimes, false),
		attentionKernels("H8", Jagged(128, 2048), 8, 64, sortedTimes, false),
		sdpaKernels("S1", slices.Repeat([]int{4096}, 4), 16, 128, causal),
		sdpaKernels("S2", slices.Repeat([]int{4096}, 4), 16, 128, masking{}),
		sdpaKernels("S3", slices.Repeat([]int{1024}, 16), 32, 64, causal),
		sdpaKernels("S4", Jagged(1024, 200), 4, 64, causal),
		productKernels("G1", 4096, 4096, 7168, float),
		productKernels("G2", 4096, 7168, 2048, float),
		productKernels("G3", 32768, 2048, 512, float),
		productKernels("G4", 32768, 512, 1536, float),
		productKernels("G5", 128, 4096, 7168, float),
		productKernels("C1", 1024, 1024, 1024, float)[2:], // the CPU's targets, which leave FP8 out
		productKernels("C2", 4096, 1024, 256, float)[2:],
	)
}

// Measure times the kernel after one untimed run. If what the last run wrote is
// wrong, the timing comes with an error.
func (k Kernel) Measure(ctx context.Context, device kernels.Device) (timing Timing, err error) {
	r := newRig(device, k.Case, padded)
	defer r.free()
	r.repeat = func(operation func() error) {
		timing, err = Repeat(ctx, func() (time.Duration, error) { return device.Time(operation) })
		r.ok(err)
	}
	k.run(r)
	return timing, r.err()
}

// Timing is the median of some runs.
type Timing struct {
	Median time.Duration
	Runs   int
}

// Repeat takes the median of 30 runs, or of as few as 3 where they add up to 10 seconds.
func Repeat(ctx context.Context, run func() (time.Duration, error)) (Timing, error) {
	const mostRuns, fewestRuns, patience = 30, 3, 10 * time.Second
	var times []time.Duration
	for total := time.Duration(0); len(times) < mostRuns && (len(times) < fewestRuns || total < patience); {
		if err := ctx.Err(); err != nil {
			return Timing{}, err
		}
		elapsed, err := run()
		if err != nil {
			return Timing{}, err
		}
		times, total = append(times, elapsed), total+elapsed
	}
	slices.Sort(times)
	return Timing{(times[(len(times)-1)/2] + times[len(times)/2]) / 2, len(times)}, nil
}

// Benchmark times each kernel, in sub-benchmarks named Case/pass. Whatever
// -benchtime says, a figure is what [Kernel.Measure] gives.
func Benchmark(b *testing.B, device kernels.Device) {
	for _, k := range Kernels(device.Info().Float) {
		var timing Timing
		b.Run(k.Case+"/"+k.Pass, func(b *testing.B) {
			if timing.Runs == 0 {
				var err error
				if timing, err = k.Measure(b.Context(), device); err != nil {
					b.Fatalf("%d runs, median %v: %v", timing.Runs, timing.Median, err)
				}
			}
			b.ReportMetric(float64(timing.Median), "ns/op")
			b.ReportMetric(k.FLOPs/timing.Median.Seconds()/1e12, "TFLOP/s")
		})
	}
}

// work describes a case of plain or causal attention, and counts the operations of its forward pass.
func (c attentionCase) work() (words string, flops float64) {
	longest, bound := slices.Max(c.lengths), "up to "
	if slices.Min(c.lengths) == longest {
		bound = ""
	}
	for _, length := range c.lengths {
		scores := length * length
		if c.mask.causal {
			scores = length * (length + 1) / 2
		}
		flops += float64(4 * c.heads.Count * c.heads.Size * scores)
	}
	words = fmt.Sprintf("%d × %s%d, %d heads of %d", len(c.lengths), bound, longest, c.heads.Count, c.heads.Size)
	return words + flags(" bias", c.times.name != "", " no mask", !c.mask.causal), flops
}

func sdpaKernels(name string, lengths []int, heads, size int, mask masking) []Kernel {
	c := attentionCase{heads: tightHeads(heads, size), lengths: lengths, mask: mask, sampled: 24}.softmax()
	work, flops := c.work()
	return []Kernel{{name, "forward", work, flops, c.forward}, {name, "backward", work, 2.5 * flops, c.backward}}
}

func attentionKernels(name string, lengths []int, heads, size int, times timeline, fp8 bool) []Kernel {
	c := attentionCase{heads: tightHeads(heads, size), lengths: lengths, mask: causal, times: times, positions: slices.Max(lengths) + 11, sampled: 100}
	if size > 64 {
		c.sampled = 24 // each costs the reference far more
	}
	work, flops := c.work()
	passes := []Kernel{{name, "forward", work, flops, c.forward}, {name, "backward", work, 2.5 * flops, c.backward}}
	if fp8 {
		c.fp8 = byBlock
		passes = append(passes, Kernel{name, "fp8", work, flops, c.forward})
	}
	return passes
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
