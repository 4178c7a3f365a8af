package reference

import (
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
)

// SampledSoftmax is the mean cross-entropy of each row's positive among its negatives.
type SampledSoftmax struct {
	Queries, Table Matrix
	Positives      []int
	Negatives      Matrix // of ids
	Temperature    float64
}

// SoftmaxResult is what [SampledSoftmax.Forward] gives.
type SoftmaxResult struct{ Loss, DQueries, DScores Matrix }

// Forward returns the loss, and its gradients by the queries and by the dot products.
func (s SampledSoftmax) Forward(round Rounding) SoftmaxResult {
	tokens := s.Queries.Rows
	units := s.unit().Forward(round)
	loss, dQueries, dScores := New(1, 1), New(tokens, s.Queries.Cols), New(tokens, 1+s.Negatives.Cols)
	for token := range tokens {
		slots, ids := s.candidates(token)
		if len(ids) == 0 {
			continue
		}
		logits := make([]float64, len(ids))
		for i, id := range ids {
			logits[i] = round(round(dot(s.Queries.Row(token), units.Row(id))) / s.Temperature)
		}
		total := logSumExp(logits)
		loss.Data[0] += round(total-logits[0]) / float64(tokens)
		for i, id := range ids {
			dLogit := math.Exp(round(logits[i] - total))
			if i == 0 {
				dLogit--
			}
			dScore := round(round(dLogit/float64(tokens)) / s.Temperature)
			dScores.Row(token)[slots[i]] = dScore
			addScaled(dQueries.Row(token), dScore, units.Row(id))
		}
	}
	return SoftmaxResult{loss, dQueries.Map(round), dScores}
}

// Backward returns the table's gradient, from the DScores of Forward.
func (s SampledSoftmax) Backward(round Rounding, dScores Matrix) Matrix {
	dUnits := New(s.Table.Rows, s.Table.Cols)
	for token := range s.Queries.Rows {
		slots, ids := s.candidates(token)
		for i, id := range ids {
			addScaled(dUnits.Row(id), round(dScores.At(token, slots[i])), s.Queries.Row(token))
		}
	}
	return s.unit().Backward(round, dUnits.Map(round), Matrix{}).DX
}

func (s SampledSoftmax) unit() Norm { return Norm{Kind: kernels.UnitNorm, Eps: 1e-6, X: s.Table} }

// candidates lists the ids that take part, the positive first, and their columns of DScores.
func (s SampledSoftmax) candidates(token int) (slots, ids []int) {
	positive := s.Positives[token]
	if !s.Table.holds(positive) {
		return nil, nil
	}
	slots, ids = []int{0}, []int{positive}
	for i, negative := range s.Negatives.Row(token) {
		if id := int(negative); id != positive && s.Table.holds(id) {
			slots, ids = append(slots, 1+i), append(ids, id)
		}
	}
	return slots, ids
}

func logSumExp(values []float64) float64 {
	largest, sum := slices.Max(values), 0.0
	for _, value := range values {
		sum += math.Exp(value - largest)
	}
	return largest + math.Log(sum)
}

// CrossEntropy is the loss of each row's target among all columns.
type CrossEntropy struct {
	Scores      Matrix
	Offsets     []float64
	Targets     []int
	Temperature float64
	Total       int
}

// Forward returns the loss and its gradient by the scores.
func (c CrossEntropy) Forward() (loss float64, dScores Matrix) {
	dScores, weight := New(c.Scores.Rows, c.Scores.Cols), 1/float64(max(c.Total, 1))
	for row, target := range c.Targets {
		if target < 0 || target >= c.Scores.Cols {
			continue
		}
		logits := slices.Clone(c.Offsets)
		addScaled(logits, 1/c.Temperature, c.Scores.Row(row))
		total := logSumExp(logits)
		loss += (total - logits[target]) * weight
		for col, logit := range logits {
			dScores.Row(row)[col] = math.Exp(logit-total) * weight / c.Temperature
		}
		dScores.Row(row)[target] -= weight / c.Temperature
	}
	return loss, dScores
}

// TaskLoss returns a ranker's loss and its gradient. A label that is NaN is absent.
func TaskLoss(outputs, offsets, labels Matrix, regressions uint64) (loss float64, dOutputs Matrix) {
	rows := float64(outputs.Rows)
	dOutputs = Generate(outputs.Rows, outputs.Cols, func(row, task int) float64 {
		z, y := outputs.At(row, task)+offsets.At(row%offsets.Rows, task), labels.At(row, task)
		switch {
		case math.IsNaN(y):
			return 0
		case regressions&(1<<task) != 0:
			loss += (z - y) * (z - y) / 2 / rows
			return (z - y) / rows
		}
		loss -= (y*math.Log(logistic(z)) + (1-y)*math.Log(logistic(-z))) / rows
		return (logistic(z) - y) / rows
	})
	return loss, dOutputs
}
