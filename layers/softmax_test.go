package layers

import (
	"math"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
	"github.com/transducer/transducer/layers/graph"
)

// toyLoss is the loss of a toy with candidates, from all its weights, in float64.
func (m *toy) toyLoss(weights []float64, batch []toyToken) float64 {
	all := reference.Matrix{Rows: len(weights) / toyDim, Cols: toyDim, Data: weights}
	units := reference.Norm{Kind: kernels.UnitNorm, Eps: 1e-6, X: all}.Forward(reference.Exact)
	loss := reference.CrossEntropy{Scores: reference.New(len(batch), len(m.candidates)), Temperature: 0.5, Total: len(batch)}
	for _, logQ := range m.logQ {
		loss.Offsets = append(loss.Offsets, -float64(logQ))
	}
	for t, token := range batch {
		loss.Targets = append(loss.Targets, slices.Index(m.candidates, token.positive))
		for out := range toyDim {
			query := all.At(all.Rows-1, out)
			for in, weight := range all.Row(m.items + 1 + out) {
				query += weight * (all.At(int(token.item), in) + all.At(m.items, in))
			}
			for j, row := range m.candidates {
				loss.Scores.Row(t)[j] += query * units.At(int(row), out)
			}
		}
	}
	value, _ := loss.Forward()
	return value
}

func TestSoftmaxMatchesFiniteDifferences(t *testing.T) {
	const items = 20
	eachDeviceAndTable(t, func(t *testing.T, device kernels.Device, table tableChoice) {
		for _, tokens := range []int{53, 9} { // three chunks of which the last is short, then a part of one
			m, batch := newToy(t, device, items, table), toyBatch(5, tokens, items)
			batch[2].positive = -1
			var positives []int32
			for _, token := range batch {
				positives = append(positives, token.positive)
			}
			m.candidates, m.logQ = InBatch(positives, func(row int32) float64 { return float64(1+row) / 500 })
			m.reserve(tokens)
			loss := m.backward(batch)

			var weights []float64
			for _, value := range m.each(m.Values) {
				weights = append(weights, float64(value))
			}
			want, base := make([]float32, len(weights)), m.toyLoss(weights, batch)
			for i := range weights {
				const nudge = 1e-7
				weights[i] += nudge
				want[i] = float32((m.toyLoss(weights, batch) - base) / nudge)
				weights[i] -= nudge
			}
			m.expectNear("loss", []float32{loss}, []float32{float32(base)})
			m.expectNear("gradient", m.each(m.Gradient), want)
		}
	})
}

func TestInBatchGivesTheChanceOfBeingDrawn(t *testing.T) {
	rows, logQ := InBatch([]int32{7, -1, 2, 7}, func(row int32) float64 { return map[int32]float64{2: 0.5, 7: 1e-12}[row] })
	want := []float32{float32(math.Log(7.0 / 8)), float32(math.Log(3e-12))}
	if worst, _ := testkit.Errors(logQ, want); !slices.Equal(rows, []int32{2, 7}) || !(worst < 1e-6) {
		t.Errorf("got %v and %v, want [2 7] and %v", rows, logQ, want)
	}
}

func TestSoftmaxHoldsNoMatrixOfTokensByCandidates(t *testing.T) {
	const tokens, candidates = 1 << 14, 131263
	c := NewCandidates(graph.NewBuilder(cpu.New().Info()), tokens, candidates)
	if scores := c.chunk * candidates; scores > mostScores || scores < mostScores/2 {
		t.Errorf("a chunk has %d scores, want nearly %d", scores, mostScores)
	}
}

func TestCandidatesRefuseWhatTheyCannotScore(t *testing.T) {
	device := cpu.New()
	b := graph.NewBuilder(device.Info())
	c := NewCandidates(b, 4, 3)
	plan := testkit.Must(b.Lower(graph.NewArena(device)))(t)
	kerneltest.Refused(t, c.Fill(plan, []int32{1, 2, 3, 4}, nil, nil), "4 candidates")
	kerneltest.Refused(t, c.Fill(plan, []int32{2, 2}, nil, nil), "must rise")
	kerneltest.Refused(t, c.Fill(plan, []int32{1, 2}, nil, []int32{2, 5}), "token 1, row 5")
}
