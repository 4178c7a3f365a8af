package kerneltest

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/attention"
	"github.com/transducer/transducer/kernels/kerneltest/internal/gemm"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Kernel is one timed operation.
type Kernel struct {
	Case  string // such as "H1"
	Pass  string // "forward", "backward" or "fp8", a forward pass; "block", "row" or the device's float type
	Work  string // the shape, in words
	FLOPs float64
	run   func(*rig.Rig)
}

// Kernels lists the kernel benchmarks for a device that computes in float.
func Kernels(float kernels.DType) []Kernel {
	return publish(
		attention.HSTUKernels("H1", Jagged(1024, 200), 8, 32, false, false),
		attention.HSTUKernels("H2", Jagged(1024, 200), 4, 64, false, false),
		attention.HSTUKernels("H3", Jagged(128, 2048), 8, 64, false, false),
		attention.HSTUKernels("H4", Jagged(128, 2048), 4, 128, false, false),
		attention.HSTUKernels("H5", Jagged(32, 8192), 4, 128, false, true),
		attention.HSTUKernels("H6", slices.Repeat([]int{4096}, 32), 4, 256, false, true),
		attention.HSTUKernels("H7", Jagged(1024, 200), 8, 32, true, false),
		attention.HSTUKernels("H8", Jagged(128, 2048), 8, 64, true, false),
		attention.HSTUKernels("H9", Jagged(8192, 12), 2, 64, false, false),
		attention.SDPAKernels("S1", slices.Repeat([]int{4096}, 4), 16, 128, true),
		attention.SDPAKernels("S2", slices.Repeat([]int{4096}, 4), 16, 128, false),
		attention.SDPAKernels("S3", slices.Repeat([]int{1024}, 16), 32, 64, true),
		attention.SDPAKernels("S4", Jagged(1024, 200), 4, 64, true),
		gemm.Kernels("G1", 4096, 4096, 7168, float),
		gemm.Kernels("G2", 4096, 7168, 2048, float),
		gemm.Kernels("G3", 32768, 2048, 512, float),
		gemm.Kernels("G4", 32768, 512, 1536, float),
		gemm.Kernels("G5", 128, 4096, 7168, float),
		gemm.Kernels("C1", 1024, 1024, 1024, float)[2:], // the CPU's targets, which leave FP8 out
		gemm.Kernels("C2", 4096, 1024, 256, float)[2:],
	)
}

func publish(groups ...[]rig.Timed) (list []Kernel) {
	for _, k := range slices.Concat(groups...) {
		list = append(list, Kernel{k.Case, k.Pass, k.Work, k.FLOPs, k.Run})
	}
	return list
}

// Measure times the kernel after one untimed run. If what the last run wrote is
// wrong, the timing comes with an error.
func (k Kernel) Measure(ctx context.Context, device kernels.Device) (timing Timing, err error) {
	r := rig.New(device, k.Case, rig.Padded)
	defer r.Free()
	r.Repeat = func(operation func() error) {
		timing, err = Repeat(ctx, func() (time.Duration, error) { return device.Time(operation) })
		r.OK(err)
	}
	k.run(r)
	return timing, r.Err()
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

// Jagged returns the lengths of a benchmark's sequences, which spread evenly from 1 to longest.
func Jagged(sequences, longest int) []int { return attention.Jagged(sequences, longest) }

// EventTimes draws the times of a benchmark's events, in seconds from start. Their gaps are log-uniform from a second to a month.
func EventTimes(random *rand.Rand, start int64, count int) []int64 {
	return attention.EventTimes(random, start, count)
}
