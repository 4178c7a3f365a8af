package reference

import (
	"math"
	"slices"
	"testing"

	"github.com/transducer/transducer/kernels"
)

func row(values ...float64) Matrix { return Matrix{1, len(values), values} }

func checkValues(t *testing.T, name string, got []float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }) {
		t.Errorf("%s = %v, want %v", name, got, want)
	}
}

func TestTimeBuckets(t *testing.T) {
	for gap, want := range map[int64]int{0: 0, 1: 0, 2: 2, 3: 3, 60: 13, 3600: 27, 86400: 37, 417900: 42, 417901: 43, math.MaxInt64: 128} {
		if got, negative := TimeBucket(gap), TimeBucket(-gap); got != want || negative != want {
			t.Errorf("gaps of ±%d have buckets %d and %d, want %d", gap, got, negative, want)
		}
	}
}

func TestBiasEntries(t *testing.T) {
	bias := RelativeBias{QueryTimes: []int64{60, 60, 60}, KeyTimes: []int64{0, 58, 60}, Position: row(100, 200, 300), Time: Generate(1, kernels.TimeBuckets, func(_, col int) float64 { return float64(col) })}
	attention := HSTU{Q: row(0), K: row(0), V: row(0), Bias: bias}
	s := attention.gather(Exact, Sequence{Queries: 3, Keys: 3})
	checkValues(t, "the last query's bias", []float64{s.relativeBias(2, 0), s.relativeBias(2, 1), s.relativeBias(2, 2)}, 113, 102, 200)
	checkValues(t, "the first query's bias", []float64{s.relativeBias(0, 0), s.relativeBias(0, 1), s.relativeBias(0, 2)}, 213, 302, 300)
}

func TestCachedKeysComeFirst(t *testing.T) {
	column := func(values ...float64) Matrix { return row(values...).Transposed() }
	attention := HSTU{
		Q: column(1), K: column(1, 2, 3, 4), V: column(5, -6, 7, 8), Heads: 1, Alpha: 1, Scale: 1,
		Batch: kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, 1}}, Keys: kernels.Slots{Offsets: []int32{0, 4}}, Mask: kernels.Mask{Window: &kernels.Window{Before: 2}}},
	}
	want := attention.Forward(Exact, []int{0})
	attention.Cache = Cache{K: column(3, 99, 1, 2), V: column(7, 99, 5, -6), PageSize: 2}
	attention.Batch.Keys.Offsets[0], attention.Batch.Pages = 3, kernels.Pages{Offsets: []int32{0, 2}, IDs: []int32{1, 0}, Lengths: []int32{3}}
	checkValues(t, "Out", attention.Forward(Exact, []int{0}).Data, want.Data...)
}

func TestHeadsShareScalesByGroup(t *testing.T) {
	x, groups := Matrix{3, 2, []float64{448, 224, -896, 112, 5, math.NaN()}}, []int{1, 1, 3}
	floor := float64(float32(amaxFloor) / largestE4M3)
	codes, scales := QuantizeHeads(x, 2, groups, 3, false)
	checkValues(t, "scales of each head", scales.Data, 2, 0.5, 2, 0.5, floor, floor)
	checkValues(t, "codes", codes.Data, 0x76, 0x7E, 0xFE, 0x76, 0, 0)
	_, scales = QuantizeHeads(x, 2, groups, 3, true)
	checkValues(t, "scales of all heads", scales.Data, 2, 2, 2, 2, floor, floor)
}

func TestNorms(t *testing.T) {
	checkValues(t, "LayerNorm", Norm{Kind: kernels.LayerNorm, Eps: 7, X: row(2, 8), Gate: row(1, 2)}.Forward(Exact).Data, -0.75, 1.5)
	checkValues(t, "UnitNorm", Norm{Kind: kernels.UnitNorm, Eps: 1, X: row(3, -4)}.Forward(Exact).Data, 0.6, -0.8)
	checkValues(t, "UnitNorm below Eps", Norm{Kind: kernels.UnitNorm, Eps: 10, X: row(3, -4)}.Forward(Exact).Data, 0.3, -0.4)
}

func TestDropoutKeepsTheMean(t *testing.T) {
	ones := Generate(1, 100000, func(int, int) float64 { return 1 })
	kept := Dropout{Rate: 0.25, Random: Random{Keys: []int64{1}}}.apply(Exact, ones)
	checkValues(t, "the extremes", []float64{slices.Min(kept.Data), slices.Max(kept.Data)}, 0, 4.0/3)
	if got := mean(kept.Data); math.Abs(got-1) > 0.01 {
		t.Errorf("the mean is %v, want 1", got)
	}
}

func TestSoftmaxLeavesOutWhatTakesNoPart(t *testing.T) {
	softmax := SampledSoftmax{
		Queries: Matrix{2, 2, []float64{1, 0, 1, 0}}, Table: Matrix{2, 2, []float64{3, 0, 0, 5}}, Temperature: 0.5,
		Positives: []int{0, 2}, Negatives: Matrix{2, 3, []float64{0, 1, 2, 0, 1, 1}},
	}
	result, rival := softmax.Forward(Exact), 1/(1+math.Exp(2))
	checkValues(t, "Loss", result.Loss.Data, math.Log1p(math.Exp(-2))/2)
	checkValues(t, "DScores", result.DScores.Data, -rival, 0, rival, 0, 0, 0, 0, 0)
}

func TestAdamWFirstStepMovesByTheRate(t *testing.T) {
	weights, mean, variance := []float64{10, 10}, []float64{0, 0}, []float64{0, 0}
	AdamW{Rate: 0.1, Beta1: 0.9, Beta2: 0.98, WeightDecay: 0.5, Step: 1}.Update(weights, []float64{3, -0.5}, mean, variance)
	checkValues(t, "weights, mean and variance", slices.Concat(weights, mean, variance), 9.4, 9.6, 0.3, -0.05, 0.18, 0.005)
}

func TestRanking(t *testing.T) {
	got := Ranking([]float64{9, 1, 5, math.NaN(), 7, 5, -2}, 1, []int{4, 4, 99})
	if want := []int{2, 5, 1, 6}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
