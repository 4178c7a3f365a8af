package reference

import (
	"math"
	"slices"
	"sync"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
)

// Broadcast is laid out as [kernels.Broadcast], and is absent if it is zero.
type Broadcast struct {
	Values                    Matrix
	Sequences, Heads, Queries int
}

// Index locates an entry in Values.Data, if there is one.
func (b *Broadcast) Index(sequence, head, query, key int) (index int, ok bool) {
	if !b.Values.Present() {
		return 0, false
	}
	for _, axis := range [...]struct{ at, size int }{{sequence, b.Sequences}, {head, b.Heads}, {query, b.Queries}, {key, b.Values.Cols}} {
		if axis.size > 1 {
			if axis.at >= axis.size {
				return 0, false
			}
			index = index*axis.size + axis.at
		}
	}
	return index, true
}

// SDPA is softmax attention.
type SDPA struct {
	Q, K, V         Matrix
	Heads, KeyHeads int
	Batch           kernels.Batch
	Scale           float64
	Bias, Visible   Broadcast
	Dropout         Dropout
	Cache           Cache
}

// SDPAResult holds some rows of the output, and their log-sums in a column for each head.
type SDPAResult struct{ Out, LogSums Matrix }

// SDPAGradients are the results of [SDPA.Backward].
type SDPAGradients struct{ DQ, DK, DV, DBias Matrix }

// Forward computes the given rows, which must rise. Unused ones see nothing.
func (a SDPA) Forward(round Rounding, rows []int) SDPAResult {
	out, logSums := New(len(rows), a.V.Cols/a.KeyHeads*a.Heads), Generate(len(rows), a.Heads, func(int, int) float64 { return math.Inf(-1) })
	a.eachSequence(round, rows, nil, func(s *weighed) {
		among(rows, s.FirstQuery, s.Queries).each(func(index, query int) {
			scores := make([]float64, s.Keys)
			for head := range a.Heads {
				for key := range scores {
					scores[key] = s.score(query, key, head)
				}
				if len(scores) == 0 || math.IsInf(slices.Max(scores), -1) {
					continue
				}
				logSum := logSumExp(scores)
				logSums.Row(index)[head] = logSum
				for key, score := range scores {
					if !math.IsInf(score, -1) {
						addScaled(s.head(out.Row(index), head), s.dropped(round(math.Exp(score-logSum)), query, key, head), s.keyHead(s.v[key], head))
					}
				}
			}
		})
	})
	return SDPAResult{out.Map(round), logSums}
}

// Backward returns the given rising rows of DQ, and of DK and DV. DBias is summed over
// queryRows alone. forward has every row, from the first.
func (a SDPA) Backward(round Rounding, queryRows, keyRows []int, forward SDPAResult, dOut Matrix) SDPAGradients {
	g := SDPAGradients{New(len(queryRows), a.Q.Cols), New(len(keyRows), a.K.Cols), New(len(keyRows), a.V.Cols), New(a.Bias.Values.Rows, a.Bias.Values.Cols)}
	var bias sync.Mutex
	a.eachSequence(round, queryRows, keyRows, func(s *weighed) {
		means := Generate(s.Queries, a.Heads, func(query, head int) float64 {
			return round(dot(s.head(dOut.Row(s.FirstQuery+query), head), s.head(forward.Out.Row(s.FirstQuery+query), head)))
		})
		// each calls visit for every head in which a query sees a key, with the value's weight and the score's gradient.
		each := func(query, key int, visit func(head int, weight, dScore float64)) {
			for head := range a.Heads {
				if score, row := s.score(query, key, head), s.FirstQuery+query; !math.IsInf(score, -1) {
					probability := round(math.Exp(score - forward.LogSums.At(row, head)))
					dProbability := s.dropped(round(dot(s.head(dOut.Row(row), head), s.keyHead(s.v[key], head))), query, key, head)
					visit(head, s.dropped(probability, query, key, head), round(probability*(dProbability-means.At(query, head))))
				}
			}
		}
		among(queryRows, s.FirstQuery, s.Queries).each(func(index, query int) {
			for key := range s.Keys {
				each(query, key, func(head int, _, dScore float64) {
					addScaled(s.head(g.DQ.Row(index), head), round(a.Scale*dScore), s.keyHead(s.k[key], head))
					if at, ok := a.Bias.Index(s.Index, head, query, key); ok {
						bias.Lock()
						g.DBias.Data[at] += dScore
						bias.Unlock()
					}
				})
			}
		})
		among(keyRows, s.FirstKey, s.Keys).each(func(index, key int) {
			for query := range s.Queries {
				each(query, key, func(head int, weight, dScore float64) {
					addScaled(s.keyHead(g.DK.Row(index), head), round(a.Scale*dScore), s.head(s.q[query], head))
					addScaled(s.keyHead(g.DV.Row(index), head), weight, s.head(dOut.Row(s.FirstQuery+query), head))
				})
			}
		})
	})
	return SDPAGradients{g.DQ.Map(round), g.DK.Map(round), g.DV.Map(round), g.DBias.Map(round)}
}

// Shows reports whether the masks let a query see a key, whatever its bias.
func (a *SDPA) Shows(s *Sequence, query, key, head int) bool {
	at, ok := a.Visible.Index(s.Index, head, query, key)
	return s.Sees(query, key) && (!ok || a.Visible.Values.Data[at] != 0)
}

// weighed is a sequence of an SDPA with its operands gathered.
type weighed struct {
	*attended
	sdpa *SDPA
}

func (a *SDPA) eachSequence(round Rounding, queryRows, keyRows []int, visit func(*weighed)) {
	operands := HSTU{Q: a.Q, K: a.K, V: a.V, Heads: a.Heads, Batch: a.Batch, Cache: Cache{K: a.Cache.K, V: a.Cache.V, PageSize: a.Cache.PageSize}}
	operands.eachSequence(round, queryRows, keyRows, func(s *attended) { visit(&weighed{s, a}) })
}

// keyHead is the part of a row of K or V that a query head reads.
func (s *weighed) keyHead(row []float64, head int) []float64 {
	size := len(row) / s.sdpa.KeyHeads
	return row[head/(s.Heads/s.sdpa.KeyHeads)*size:][:size]
}

// score is −∞ for a key that is not seen.
func (s *weighed) score(query, key, head int) float64 {
	if !s.sdpa.Shows(&s.Sequence, query, key, head) {
		return math.Inf(-1)
	}
	score := s.round(s.sdpa.Scale * s.round(dot(s.head(s.q[query], head), s.keyHead(s.k[key], head))))
	if at, ok := s.sdpa.Bias.Index(s.Index, head, query, key); ok {
		return s.round(score + s.sdpa.Bias.Values.Data[at])
	}
	return score
}

func (s *weighed) dropped(value float64, query, key, head int) float64 {
	switch d := &s.sdpa.Dropout; {
	case d.Rate == 0:
		return value
	case keyed.Draw(d.draw(s.FirstQuery+query, head), key) < keyed.Threshold(d.Rate):
		return 0
	}
	return s.round(value / (1 - float64(s.sdpa.Dropout.Rate)))
}
