package reference

import (
	"math"
	"sort"
	"sync"

	"github.com/transducer/transducer/kernels"
)

// TimeBucket is the entry of the time table for a gap. It is defined in F32.
func TimeBucket(gap int64) int {
	size := max(math.Abs(float64(float32(gap))), 1)
	return min(kernels.TimeBuckets-1, int(float32(math.Log(size))/float32(0.301)))
}

// RelativeBias adds nothing if it is zero.
type RelativeBias struct {
	QueryTimes, KeyTimes []int64
	Position, Time       Matrix // [1, 2N−1] and [1, TimeBuckets]
}

func (b RelativeBias) entries(query, key int) (position, bucket int) {
	return max(b.Position.Cols/2+key-query, 0), TimeBucket(b.QueryTimes[query] - b.KeyTimes[key])
}

func (b RelativeBias) at(round Rounding, query, key int) float64 {
	if !b.Position.Present() {
		return 0
	}
	position, bucket := b.entries(query, key)
	return round(b.Position.Data[position] + b.Time.Data[bucket])
}

// HSTU is causal pointwise attention. Sequence i has rows Offsets[i] to Offsets[i+1].
type HSTU struct {
	Q, K, V      Matrix
	Heads        int
	Offsets      []int32
	Alpha, Scale float64
	Bias         RelativeBias
}

// HSTUGradients are the results of [HSTU.Backward].
type HSTUGradients struct{ DQ, DK, DV, DPosition, DTime Matrix }

// Forward returns the given rows of the output.
func (a HSTU) Forward(round Rounding, rows []int) Matrix {
	out := New(len(rows), a.V.Cols)
	parallel(len(rows), func(index int) {
		query := rows[index]
		first, _ := a.sequence(query)
		for key := first; key <= query; key++ {
			bias := a.Bias.at(round, query, key)
			for head := range a.Heads {
				weight := a.weight(round, a.score(round, query, key, head, bias))
				addScaled(a.head(out, index, head), weight, a.head(a.V, key, head))
			}
		}
	})
	return out.Map(round)
}

// Backward returns the given rows of DQ, DK and DV. The tables' gradients are
// summed over those rows as queries, so they are whole if dOut is zero elsewhere.
func (a HSTU) Backward(round Rounding, rows []int, dOut Matrix) HSTUGradients {
	dQ, dK, dV := New(len(rows), a.Q.Cols), New(len(rows), a.K.Cols), New(len(rows), a.V.Cols)
	dPosition, dTime := New(1, a.Bias.Position.Cols), New(1, a.Bias.Time.Cols)
	var tables sync.Mutex
	parallel(len(rows), func(index int) {
		row := rows[index]
		first, end := a.sequence(row)
		dBias := make([]float64, row-first+1)
		for key := first; key <= row; key++ {
			bias := a.Bias.at(round, row, key)
			for head := range a.Heads {
				dScore := a.dScore(round, dOut, row, key, head, a.score(round, row, key, head, bias))
				addScaled(a.head(dQ, index, head), dScore, a.head(a.K, key, head))
				dBias[key-first] += dScore
			}
		}
		for query := row; query < end; query++ {
			bias := a.Bias.at(round, query, row)
			for head := range a.Heads {
				score := a.score(round, query, row, head, bias)
				addScaled(a.head(dK, index, head), a.dScore(round, dOut, query, row, head, score), a.head(a.Q, query, head))
				addScaled(a.head(dV, index, head), a.weight(round, score), a.head(dOut, query, head))
			}
		}
		if !a.Bias.Position.Present() {
			return
		}
		tables.Lock()
		defer tables.Unlock()
		for i, gradient := range dBias {
			position, bucket := a.Bias.entries(row, first+i)
			dPosition.Data[position] += round(gradient)
			dTime.Data[bucket] += round(gradient)
		}
	})
	return HSTUGradients{dQ.Map(round), dK.Map(round), dV.Map(round), dPosition, dTime}
}

func (a HSTU) sequence(row int) (first, end int) {
	next := sort.Search(len(a.Offsets), func(i int) bool { return int(a.Offsets[i]) > row })
	return int(a.Offsets[next-1]), int(a.Offsets[next])
}

func (a HSTU) head(m Matrix, row, head int) []float64 {
	size := m.Cols / a.Heads
	return m.Row(row)[head*size:][:size]
}

func (a HSTU) score(round Rounding, query, key, head int, bias float64) float64 {
	return round(a.Alpha * round(round(dot(a.head(a.Q, query, head), a.head(a.K, key, head)))+bias))
}

func (a HSTU) weight(round Rounding, score float64) float64 {
	return round(a.Scale * round(silu(score)))
}

// dScore is the gradient by Q·K + bias.
func (a HSTU) dScore(round Rounding, dOut Matrix, query, key, head int, score float64) float64 {
	dWeight := round(dot(a.head(dOut, query, head), a.head(a.V, key, head)))
	return round(a.Alpha * round(round(a.Scale*dWeight)*siluSlope(score)))
}
