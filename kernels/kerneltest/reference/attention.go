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

// entries locates the bias of a key that lies so far ahead of a query, and so long before it.
func (b *RelativeBias) entries(ahead int, gap int64) (position, bucket int) {
	return min(max(b.Position.Cols/2+ahead, 0), b.Position.Cols-1), TimeBucket(gap)
}

// DenseBias is laid out as [kernels.DenseBias], and adds nothing if it is zero.
type DenseBias struct {
	Values Matrix
	Heads  int
}

// Row is that of a sequence's head at a position, which must not be negative.
func (b *DenseBias) Row(sequence, head, position int) int {
	return (sequence*b.Heads+head%b.Heads)*b.Values.Cols + position
}

// Cache holds the pages of a batch.
type Cache struct {
	K, V     Matrix
	Times    []int64
	PageSize int
}

// HSTU is pointwise attention.
type HSTU struct {
	Q, K, V Matrix
	// Scales are optional. They have a column for each head, and multiply Q, K and V.
	Scales       struct{ Q, K, V Matrix }
	Heads        int
	Batch        kernels.Batch
	Alpha, Scale float64
	Bias         RelativeBias
	DenseBias    DenseBias
	Cache        Cache
}

// HSTUGradients are the results of [HSTU.Backward].
type HSTUGradients struct{ DQ, DK, DV, DPosition, DTime, DDenseBias Matrix }

// Forward returns the given rows of the output, which must rise. Unused ones are zero.
func (a HSTU) Forward(round Rounding, rows []int) Matrix {
	out := New(len(rows), a.V.Cols)
	a.eachSequence(round, rows, nil, func(s *attended) {
		among(rows, s.FirstQuery, s.Queries).each(func(index, query int) {
			for key := range s.Keys {
				if !s.Sees(query, key) {
					continue
				}
				bias := s.relativeBias(query, key)
				for head := range a.Heads {
					addScaled(s.head(out.Row(index), head), s.weight(s.score(query, key, head, bias)), s.head(s.v[key], head))
				}
			}
		})
	})
	return out.Map(round)
}

// Backward returns the given rising rows of DQ, and of DK and DV. The gradients of biases
// are summed over queryRows, so they are whole if dOut is zero elsewhere.
func (a HSTU) Backward(round Rounding, queryRows, keyRows []int, dOut Matrix) HSTUGradients {
	g := HSTUGradients{
		DQ: New(len(queryRows), a.Q.Cols), DK: New(len(keyRows), a.K.Cols), DV: New(len(keyRows), a.V.Cols),
		DPosition: New(1, a.Bias.Position.Cols), DTime: New(1, a.Bias.Time.Cols),
		DDenseBias: New(a.DenseBias.Values.Rows, a.DenseBias.Values.Cols),
	}
	var tables sync.Mutex
	a.eachSequence(round, queryRows, keyRows, func(s *attended) {
		among(queryRows, s.FirstQuery, s.Queries).each(func(index, query int) {
			dBias := s.queryGradients(query, dOut, g.DQ.Row(index), g.DDenseBias)
			if !a.Bias.Position.Present() {
				return
			}
			tables.Lock()
			defer tables.Unlock()
			for key, gradient := range dBias {
				if gradient != 0 {
					position, bucket := s.tableEntries(query, key)
					g.DPosition.Data[position] += round(gradient)
					g.DTime.Data[bucket] += round(gradient)
				}
			}
		})
		among(keyRows, s.FirstKey, s.Keys).each(func(index, key int) { s.keyGradients(key, dOut, g.DK.Row(index), g.DV.Row(index)) })
	})
	g.DQ, g.DK, g.DV, g.DDenseBias = g.DQ.Map(round), g.DK.Map(round), g.DV.Map(round), g.DDenseBias.Map(round)
	return g
}

// attended is a sequence with its operands gathered, and dequantised if they have scales.
type attended struct {
	Sequence
	*HSTU
	round    Rounding
	q, k, v  [][]float64
	keyTimes []int64
}

// eachSequence visits, in parallel, the sequences that hold one of the rows.
func (a *HSTU) eachSequence(round Rounding, queryRows, keyRows []int, visit func(*attended)) {
	sequences := Sequences(a.Batch)
	parallel(len(sequences), func(index int) {
		s := sequences[index]
		if len(among(queryRows, s.FirstQuery, s.Queries).rows)+len(among(keyRows, s.FirstKey, s.Keys).rows) > 0 {
			visit(a.gather(round, s))
		}
	})
}

func (a *HSTU) gather(round Rounding, sequence Sequence) *attended {
	s := &attended{Sequence: sequence, HSTU: a, round: round}
	addKey := func(k, v []float64, times []int64, row int) {
		s.k, s.v = append(s.k, k), append(s.v, v)
		if times != nil {
			s.keyTimes = append(s.keyTimes, times[row])
		}
	}
	for row := s.FirstQuery; len(s.q) < s.Queries; row++ {
		s.q = append(s.q, s.scaled(a.Q, a.Scales.Q, row))
	}
	for key := range s.Cached {
		row := int(s.Pages[key/a.Cache.PageSize])*a.Cache.PageSize + key%a.Cache.PageSize
		addKey(a.Cache.K.Row(row), a.Cache.V.Row(row), a.Cache.Times, row)
	}
	for row := s.FirstKey; len(s.k) < s.Keys; row++ {
		addKey(s.scaled(a.K, a.Scales.K, row), s.scaled(a.V, a.Scales.V, row), a.Bias.KeyTimes, row)
	}
	return s
}

func (s *attended) scaled(m, scales Matrix, row int) []float64 {
	if !scales.Present() {
		return m.Row(row)
	}
	values := make([]float64, 0, m.Cols)
	for head, scale := range scales.Row(row) {
		for _, value := range s.head(m.Row(row), head) {
			values = append(values, s.round(value*scale))
		}
	}
	return values
}

// queryGradients adds to the query's rows of dQ and dDense, and returns the gradient of
// each key's bias, summed over the heads.
func (s *attended) queryGradients(query int, dOut Matrix, dQ []float64, dDense Matrix) []float64 {
	dBias := make([]float64, s.Keys)
	for key := range s.Keys {
		if !s.Sees(query, key) {
			continue
		}
		bias := s.relativeBias(query, key)
		for head := range s.Heads {
			dScore := s.dScore(dOut, query, key, head, s.score(query, key, head, bias))
			addScaled(s.head(dQ, head), dScore, s.head(s.k[key], head))
			dBias[key] += dScore
			if row, ok := s.denseRow(query, head); ok {
				dDense.Row(row)[key] += dScore
			}
		}
	}
	return dBias
}

func (s *attended) keyGradients(key int, dOut Matrix, dK, dV []float64) {
	for query := range s.Queries {
		if !s.Sees(query, key) {
			continue
		}
		bias := s.relativeBias(query, key)
		for head := range s.Heads {
			score := s.score(query, key, head, bias)
			addScaled(s.head(dK, head), s.dScore(dOut, query, key, head, score), s.head(s.q[query], head))
			addScaled(s.head(dV, head), s.weight(score), s.head(dOut.Row(s.FirstQuery+query), head))
		}
	}
}

func (s *attended) head(row []float64, head int) []float64 {
	size := len(row) / s.Heads
	return row[head*size:][:size]
}

func (s *attended) tableEntries(query, key int) (position, bucket int) {
	return s.Bias.entries(key-s.Position(query), s.Bias.QueryTimes[s.FirstQuery+query]-s.keyTimes[key])
}

func (s *attended) relativeBias(query, key int) float64 {
	if !s.Bias.Position.Present() {
		return 0
	}
	position, bucket := s.tableEntries(query, key)
	return s.round(s.Bias.Position.Data[position] + s.Bias.Time.Data[bucket])
}

func (s *attended) denseRow(query, head int) (row int, ok bool) {
	if s.DenseBias.Heads == 0 || s.Position(query) < 0 {
		return 0, false
	}
	return s.DenseBias.Row(s.Index, head, s.Position(query)), true
}

func (s *attended) score(query, key, head int, bias float64) float64 {
	if row, ok := s.denseRow(query, head); ok {
		bias = s.round(bias + s.DenseBias.Values.At(row, key))
	}
	return s.round(s.Alpha * s.round(s.round(dot(s.head(s.q[query], head), s.head(s.k[key], head)))+bias))
}

func (s *attended) weight(score float64) float64 { return s.round(s.Scale * s.round(silu(score))) }

// dScore is the gradient by Q·K + bias.
func (s *attended) dScore(dOut Matrix, query, key, head int, score float64) float64 {
	dWeight := s.round(dot(s.head(dOut.Row(s.FirstQuery+query), head), s.head(s.v[key], head)))
	return s.round(s.Alpha * s.round(s.round(s.Scale*dWeight)*siluSlope(score)))
}

// selection is the part of a rising list of rows that falls in one sequence.
type selection struct {
	rows         []int
	index, first int // of rows[0] in the list; the sequence's first row
}

func among(rows []int, first, count int) selection {
	start := sort.SearchInts(rows, first)
	return selection{rows[start:sort.SearchInts(rows, first+count)], start, first}
}

// each calls visit, in parallel, with each row's place in the list and in the sequence.
func (s selection) each(visit func(index, within int)) {
	parallel(len(s.rows), func(i int) { visit(s.index+i, s.rows[i]-s.first) })
}
