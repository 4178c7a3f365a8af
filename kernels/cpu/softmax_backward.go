package cpu

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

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
	pass := func(visit func(t int, counts []int)) {
		d.pool.each(chunks, total*useCost, func(_ *worker, chunk int) {
			for t := tokens * chunk / chunks; t < tokens*(chunk+1)/chunks; t++ {
				if within(s.positives[t], rows) {
					visit(t, counts[chunk*rows:][:rows])
				}
			}
		})
	}
	clear(counts)
	pass(s.countUses)
	start := 0
	for id := range rows {
		for at := id; at < len(counts); at += rows {
			start, counts[at] = start+counts[at], start
		}
	}
	pass(func(t int, next []int) { u.place(s, t, next) })
	u.ends = counts[(chunks-1)*rows:]
	return u, nil
}

// countUses adds a token's uses of each row to counts.
func (s *softmax) countUses(t int, counts []int) {
	positive := s.positives[t]
	counts[positive]++
	for _, id := range s.negatives.row(t) {
		if takesPart(id, positive, len(counts)) {
			counts[id]++
		}
	}
}

// place stores each of a token's uses at its row's next index, and advances that.
func (u *uses) place(s *softmax, t int, next []int) {
	positive, scores := s.positives[t], s.dScores.row(t)
	tokens, grads := u.tokens, u.grads
	put := func(id int32, grad float32) {
		at := next[id]
		tokens[at], grads[at], next[id] = int32(t), grad, at+1
	}
	put(positive, scores[0])
	for j, id := range s.negatives.row(t) {
		if takesPart(id, positive, len(next)) {
			put(id, scores[j+1])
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
