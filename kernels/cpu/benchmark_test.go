package cpu

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
)

// The threads are fixed before the sub-benchmarks start, so choose them with the
// environment's GOMAXPROCS and not with -cpu.
func benchmark(b *testing.B, workloads func(*rig) []workload) {
	for _, w := range workloads(newRig(b, runtime.GOMAXPROCS(0))) {
		b.Run(w.name, func(b *testing.B) {
			for b.Loop() {
				must(b, w.run())
			}
			if w.flops > 0 {
				b.ReportMetric(float64(w.flops)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
			}
		})
	}
}

func BenchmarkMatMul(b *testing.B) {
	benchmark(b, func(r *rig) []workload {
		return []workload{
			r.product("NT,1024x1024x1024", kernels.NT, 1024, 1024, 1024, false),
			r.product("NN,1024x1024x1024", kernels.NN, 1024, 1024, 1024, false),
			r.product("TN,1024x1024x1024", kernels.TN, 1024, 1024, 1024, false),
			r.product("NT,4096x1024x256", kernels.NT, 4096, 1024, 256, false),
			r.product("NT,200x1024x256", kernels.NT, 200, 1024, 256, false),
		}
	})
}

func BenchmarkBatch(b *testing.B) {
	benchmark(b, func(r *rig) []workload { return r.step(kerneltest.Jagged(128, 200)) })
}

func BenchmarkOneUser(b *testing.B) {
	benchmark(b, func(r *rig) []workload { return r.step([]int{200}) })
}

// BenchmarkWindow shows what skipping hidden tiles saves.
func BenchmarkWindow(b *testing.B) {
	const rows = 4096
	benchmark(b, func(r *rig) (workloads []workload) {
		for _, before := range []int{kernels.Unbounded, 128} {
			args := r.attention(
				kernels.Capacity{Sequences: 1, Queries: rows, Keys: rows, Backward: true},
				kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, rows}}, Mask: kernels.Mask{Window: &kernels.Window{Before: before}}},
			)
			args.DenseBias, args.DDenseBias = kernels.DenseBias{}, kernels.Tensor{}
			workloads = append(workloads,
				workload{fmt.Sprint("HSTU,before=", before), 0, func() error { return r.HSTU(args.HSTU) }},
				workload{fmt.Sprint("HSTUBackward,before=", before), 0, func() error { return r.HSTUBackward(args) }},
			)
		}
		return workloads
	})
}
