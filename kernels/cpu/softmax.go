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

// takesPart reports whether a negative counts against a positive.
func (s *softmax) takesPart(negative, positive int32) bool {
	return negative != positive && holds(s.table, negative)
}

// token writes the gradients of one token, weighted, and returns its loss. ids and
// weights are working memory, as long as a row of DScores.
func (s *softmax) token(t int, weight float32, dQuery []float32, ids []int32, weights []float32) float32 {
	positive, scores := s.positives[t], s.dScores.row(t)
	if !holds(s.table, positive) {
		clear(scores)
		clear(dQuery)
		return 0
	}
	// A negative that takes no part reads the positive's row, and is then masked.
	ids[0] = positive
	for j, id := range s.negatives.row(t) {
		if !s.takesPart(id, positive) {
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

	logit, largest := scores[0], vec.Max(scores)
	vec.Exp(scores, scores, -largest)
	others := vec.Sum(scores[1:])
	total := scores[0] + others
	scores[0] = -others // p − 1, without cancellation when p is near 1
	vec.Scale(scores, scores, weight/(total*s.temperature))
	vec.Mul(weights, weights, scores)
	vec.SumRows(ids, weights, dQuery, s.table.data, s.table.stride)
	return largest - logit + float32(math.Log(float64(total)))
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

// uses lists the tokens that scored each row of the table, in rising order, with
// the gradient of that score. Those of row id end at ends[id].
type uses struct {
	ends   []int
	tokens []int32
	grads  []float32
}

// sortUses is a counting sort by id. It is stable, so its result does not depend on
// the number of chunks.
func (d *device) sortUses(s *softmax, tokens int) (u uses, err error) {
	const useCost = 16
	rows, total := s.table.rows, tokens*s.dScores.cols
	chunks := max(1, min(len(d.pool.workers), total/rows)) // each has a count for every row
	counts, err := reserve(d, &d.work.counts, chunks*rows)
	if err != nil {
		return u, err
	}
	if u.tokens, err = reserve(d, &d.work.ids, total); err != nil {
		return u, err
	}
	if u.grads, err = reserve(d, &d.work.floats, total); err != nil {
		return u, err
	}
	pass := func(place bool) {
		d.pool.each(chunks, total*useCost, func(_ *worker, chunk int) {
			u.visit(s, counts[chunk*rows:][:rows], tokens*chunk/chunks, tokens*(chunk+1)/chunks, place)
		})
	}
	clear(counts)
	pass(false)
	start := 0
	for id := range rows {
		for at := id; at < len(counts); at += rows {
			start, counts[at] = start+counts[at], start
		}
	}
	pass(true)
	u.ends = counts[(chunks-1)*rows:]
	return u, nil
}

// visit advances next[id] for each use by some tokens, and with place stores the use there first.
func (u *uses) visit(s *softmax, next []int, first, end int, place bool) {
	for t := first; t < end; t++ {
		positive, grads := s.positives[t], s.dScores.row(t)
		if !holds(s.table, positive) {
			continue
		}
		use := func(id int32, j int) {
			if at := next[id]; place {
				u.tokens[at], u.grads[at] = int32(t), grads[j]
			}
			next[id]++
		}
		use(positive, 0)
		for j, id := range s.negatives.row(t) {
			if s.takesPart(id, positive) {
				use(id, j+1)
			}
		}
	}
}

// SampledSoftmaxBackward gathers by row of the table, so that no two tasks add to
// one row and the norm's gradient is taken once a row.
func (d *device) SampledSoftmaxBackward(args kernels.SampledSoftmaxBackward) error {
	b := d.bind("SampledSoftmaxBackward", check.SampledSoftmaxBackward(args, kernels.F32))
	s, dTable := b.softmax(&args.SampledSoftmax), b.matrix(args.DTable)
	return b.launch(func() error {
		if !dTable.present() {
			return nil
		}
		u, err := d.sortUses(s, s.live.of(s.queries.rows))
		if err != nil {
			return err
		}
		d.pool.spans(dTable.rows, 1+len(u.tokens)*dTable.cols/dTable.rows, func(w *worker, first, end int) {
			memory, start := w.scratch, 0
			grad := take[float32](&memory, dTable.cols)
			if first > 0 {
				start = u.ends[first-1]
			}
			for id := first; id < end; id++ {
				if stop := u.ends[id]; stop > start {
					vec.SumRows(u.tokens[start:stop], u.grads[start:], grad, s.queries.data, s.queries.stride)
					addUnitGradient(dTable.row(id), s.table.row(id), grad)
					start = stop
				}
			}
		})
		return nil
	})
}

// addUnitGradient adds to dRow the gradient by row, given that by unit(row), which it overwrites.
func addUnitGradient(dRow, row, dUnit []float32) {
	length := sqrt(vec.Dot(row, row))
	if length > unitEps {
		vec.Combine(dUnit, dUnit, row, 1, -vec.Dot(dUnit, row)/(length*length))
	}
	vec.Combine(dRow, dRow, dUnit, 1, 1/max(length, unitEps))
}
