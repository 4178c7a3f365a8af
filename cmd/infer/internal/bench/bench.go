// Package bench times kernels and whole models, and checks each result in the run that times it.
package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
)

// Quick names the benchmarks that take only seconds on a small CPU.
var Quick = []string{"C1", "C2", "T1", "R1"}

// Benchmark is one pass of one case.
type Benchmark struct {
	Case, Pass string
	work       string
	flops      float64
	run        func(context.Context, kernels.Device) (result, error)
	choose     func() // if set, it is told that the pass will be measured
}

type result struct {
	kerneltest.Timing
	memory int
	// Under load.
	p99                        time.Duration
	perSecond, eventsPerSecond float64
}

// Measurement is a line of the JSON output.
type Measurement struct {
	Case            string  `json:"case"`
	Pass            string  `json:"pass"`
	Micros          float64 `json:"micros"` // the median
	Device          string  `json:"device"`
	Runs            int     `json:"runs"`
	TFLOPS          float64 `json:"tflops,omitempty"`       // kernels only
	MemoryBytes     int     `json:"memory_bytes,omitempty"` // models only: all that they hold on the device
	P99Micros       float64 `json:"p99_micros,omitempty"`   // under load only, as is the next
	PerSecond       float64 `json:"per_second,omitempty"`
	EventsPerSecond float64 `json:"events_per_second,omitempty"` // that were stored meanwhile
	Work            string  `json:"work"`
}

// Measure runs the benchmark. A wrong result is an error, and has no time.
func (b Benchmark) Measure(ctx context.Context, device kernels.Device) (Measurement, error) {
	r, err := b.run(ctx, device)
	if err != nil {
		return Measurement{}, err
	}
	return Measurement{
		Case: b.Case, Pass: b.Pass, Work: b.work, Device: device.Info().Name, Runs: r.Runs, MemoryBytes: r.memory,
		Micros:    float64(r.Median) / float64(time.Microsecond),
		P99Micros: float64(r.p99) / float64(time.Microsecond), PerSecond: math.Round(r.perSecond), EventsPerSecond: math.Round(r.eventsPerSecond),
		TFLOPS: math.Round(b.flops/float64(r.Median)) / 1000,
	}, nil
}

// Select returns the benchmarks with the given names, such as G1, G1/block or gemm:96,640,7424,
// or all but W1, which takes a minute, if there are none. float is the device's type, which names the unquantised products.
func Select(float kernels.DType, names []string, program Program) ([]Benchmark, error) {
	all := slices.Concat(kernelBenchmarks(kerneltest.Kernels(float)), modelBenchmarks(), stuBenchmarks(), cachedBenchmarks(), loadBenchmarks(), filteredBenchmarks())
	if len(names) == 0 {
		return all, nil
	}
	all = append(all, jobBenchmarks("W1", w1, program)...)
	var selected []Benchmark
	for _, name := range names {
		caseName, pass, hasPass := strings.Cut(name, "/")
		matches, err := passesOf(caseName, all, float, program)
		if err == nil && hasPass {
			matches, err = pick(matches, matches[0].Case+" pass", pass, func(b Benchmark) string { return b.Pass })
		}
		if err != nil {
			return nil, err
		}
		selected = append(selected, matches...)
	}
	for _, b := range selected {
		if b.choose != nil {
			b.choose()
		}
	}
	return selected, nil
}

func passesOf(name string, named []Benchmark, float kernels.DType, program Program) ([]Benchmark, error) {
	kind, sizes, shaped := strings.Cut(name, ":")
	if !shaped {
		return pick(named, "case", name, func(b Benchmark) string { return b.Case })
	}
	if strings.EqualFold(kind, "job") {
		log, err := parseJob(name, sizes)
		return jobBenchmarks(name, log, program), err
	}
	passes, err := kerneltest.Shaped(name, float)
	return kernelBenchmarks(passes), err
}

func pick(from []Benchmark, kind, name string, nameOf func(Benchmark) string) ([]Benchmark, error) {
	var picked []Benchmark
	var known []string
	for _, b := range from {
		known = append(known, nameOf(b))
		if strings.EqualFold(nameOf(b), name) {
			picked = append(picked, b)
		}
	}
	if len(picked) == 0 {
		return nil, fmt.Errorf("there is no %s %q; choose from %s", kind, name, strings.Join(slices.Compact(known), ", "))
	}
	return picked, nil
}

func kernelBenchmarks(passes []kerneltest.Kernel) []Benchmark {
	var benchmarks []Benchmark
	for _, k := range passes {
		run := func(ctx context.Context, device kernels.Device) (result, error) {
			timing, err := k.Measure(ctx, device)
			return result{Timing: timing}, err
		}
		benchmarks = append(benchmarks, Benchmark{Case: k.Case, Pass: k.Pass, work: k.Work, flops: k.FLOPs, run: run})
	}
	return benchmarks
}
