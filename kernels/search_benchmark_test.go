package kernels_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// BenchmarkSearch shows what a bias, a mask and terms add to a search, in microseconds.
func BenchmarkSearch(b *testing.B) {
	b.Run("cpu", func(b *testing.B) {
		device := cpu.New()
		testkit.CloseLater(b, device)
		benchmarkSearch(b, device, 1, 64)
	})
	b.Run("gpu", func(b *testing.B) { benchmarkSearch(b, testenv.GPU(b), 1, 64, 4096) })
}

func generated[E kernels.Element](b *testing.B, device kernels.Device, dtype kernels.DType, rows, cols int, value func(i int) E) kernels.Tensor {
	t, values := testkit.Must(kernels.NewTensor(device, dtype, rows, cols))(b), make([]E, rows*cols)
	for i := range values {
		values[i] = value(i)
	}
	testkit.Check(b, kernels.Upload(device, t, values))
	return t
}

func benchmarkSearch(b *testing.B, device kernels.Device, batches ...int) {
	const width, k, listed = 64, 10, 200 // a query has so many exclusions, and as many terms
	random, float := rand.New(rand.NewPCG(1, 0)), device.Info().Float
	normal := func(dtype kernels.DType, rows, cols int) kernels.Tensor {
		return generated(b, device, dtype, rows, cols, func(int) float32 { return float32(random.NormFloat64()) })
	}
	integers := func(rows, cols int, value func(int) int) kernels.Tensor {
		return generated(b, device, kernels.I32, rows, cols, func(i int) int32 { return int32(value(i)) })
	}
	for _, items := range []int{4000, 1_000_000} {
		table, bias, words := normal(float, items, width), normal(kernels.F32, 1, items), number.CeilDiv(items, 32)
		half := integers(1, words, func(int) int { return random.Int() })
		few := integers(1, words, func(i int) int {
			if i%(words/100) != 0 {
				return 0
			}
			return 1 << random.IntN(32)
		})
		for _, queries := range batches {
			offsets, zeros := integers(1, queries+1, func(u int) int { return u * listed }), integers(1, queries, func(int) int { return 0 })
			spaced := func(i int) int { return i%listed*(items/listed) + random.IntN(items/listed) }
			plain := kernels.Search{Queries: normal(float, queries, width), Items: table, First: 1, ExcludedOffsets: offsets, Excluded: integers(1, queries*listed, spaced)}
			biased, masked, allowed, withTerms := plain, plain, plain, plain
			biased.Scale, biased.Bias = 20, bias
			masked.Masks, masked.MaskOf = half, zeros
			allowed.Masks, allowed.MaskOf = few, zeros
			withTerms.TermOffsets, withTerms.TermItems, withTerms.Terms = offsets, integers(1, queries*listed, spaced), normal(kernels.F32, 1, queries*listed)
			all := withTerms
			all.Scale, all.Bias, all.Masks, all.MaskOf = 20, bias, half, zeros

			ids, scores := integers(queries, k, func(int) int { return 0 }), normal(kernels.F32, queries, k)
			// An item that is not eligible would end Rank early.
			testkit.Check(b, device.TopK(kernels.TopK{Search: all, IDs: ids, Scores: scores}))
			best := testkit.Must(kernels.Download[int32](device, ids))(b)
			targets, ranks := integers(1, queries, func(u int) int { return int(best[u*k]) }), integers(1, queries, func(int) int { return 0 })
			run := func(op string, searches map[string]kernels.Search, launch func(kernels.Search) error) {
				b.Run(fmt.Sprintf("%s/V%d/U%d", op, items, queries), func(b *testing.B) {
					for name, s := range searches {
						program := testkit.Must(device.Record(func() error { return launch(s) }))(b)
						timing := testkit.Must(kerneltest.Repeat(b.Context(), func() (time.Duration, error) { return device.Time(program.Run) }))(b)
						program.Free()
						b.ReportMetric(timing.Median.Seconds()*1e6, name+"-µs")
					}
				})
			}
			run("TopK", map[string]kernels.Search{"plain": plain, "bias": biased, "mask": masked, "allow": allowed, "terms": withTerms, "all": all},
				func(s kernels.Search) error { return device.TopK(kernels.TopK{Search: s, IDs: ids, Scores: scores}) })
			run("Rank", map[string]kernels.Search{"plain": plain, "all": all},
				func(s kernels.Search) error {
					return device.Rank(kernels.Rank{Search: s, Targets: targets, Ranks: ranks})
				})
		}
	}
}
