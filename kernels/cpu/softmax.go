package cpu

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// unitEps is the least length that a row of the table is divided by.
const unitEps = 1e-6

type softmax struct {
	queries, table, dScores matrix
	positives               []int32
	negatives               view[int32]
	temperature             float32
	live                    liveCount
}

func (b *binding) softmax(args *kernels.SampledSoftmax) *softmax {
	return &softmax{
		b.matrix(args.Queries), b.matrix(args.Table), b.matrix(args.DScores),
		b.int32s(args.Positives), viewOf[int32](b, args.Negatives), args.Temperature, b.live(args.Live),
	}
}

// takesPart reports whether a negative counts against a positive, in a table of so many rows.
func takesPart(negative, positive int32, rows int) bool {
	return negative != positive && within(negative, rows)
}

// token writes the gradients of one token, weighted, and returns its loss. ids and
// weights are working memory, as long as a row of DScores.
func (s *softmax) token(t int, weight float32, dQuery []float32, ids []int32, weights []float32) float32 {
	positive, scores := s.positives[t], s.dScores.row(t)
	if !within(positive, s.table.rows) {
		clear(scores)
		clear(dQuery)
		return 0
	}
	// A negative that takes no part reads the positive's row, and is then masked.
	ids[0] = positive
	for j, id := range s.negatives.row(t) {
		if !takesPart(id, positive, s.table.rows) {
			id = positive
		}
		ids[j+1] = id
	}
	vec.DotRows(ids, scores, weights, s.queries.row(t), s.table.data, s.table.stride)
	vec.InverseRoot(weights, weights, unitEps)
	vec.Mul(scores, scores, weights)
	vec.Scale(scores, scores, 1/s.temperature)
	for j, id := range ids[1:] {
		if id == positive {
			scores[j+1] = float32(math.Inf(-1))
		}
	}

	loss := softmaxGradient(scores, 0, weight/s.temperature)
	vec.Mul(weights, weights, scores)
	vec.SumRows(ids, weights, dQuery, s.table.data, s.table.stride)
	return loss
}

func (d *device) SampledSoftmax(args kernels.SampledSoftmax) error {
	b := d.bind("SampledSoftmax", check.SampledSoftmax(args, kernels.F32))
	s, loss, dQueries := b.softmax(&args), b.floats(args.Loss), b.matrix(args.DQueries)
	return b.launch(func() error {
		tokens, width := s.live.of(s.queries.rows), s.dScores.cols
		cost := tokens * width * (s.table.cols + slowCost)
		tasks, stride := min(tokens, d.pool.share(cost)), width+cacheLine
		floats, err := reserve(d, &d.work.floats, tokens+tasks*stride)
		if err != nil {
			return err
		}
		ids, err := reserve(d, &d.work.ids, tasks*stride)
		if err != nil {
			return err
		}
		losses, weights := floats[:tokens], floats[tokens:]
		d.pool.each(tasks, cost, func(_ *worker, task int) {
			for t := tokens * task / tasks; t < tokens*(task+1)/tasks; t++ {
				losses[t] = s.token(t, 1/float32(tokens), dQueries.row(t), ids[task*stride:][:width], weights[task*stride:][:width])
			}
		})
		var sum float64
		for _, value := range losses {
			sum += float64(value)
		}
		loss[0] = float32(sum / float64(max(tokens, 1)))
		return nil
	})
}
