package cpu

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
	"github.com/transducer/transducer/kernels/internal/mask"
)

const (
	// forwardRows is less than a tile, so that one user's request has tasks for several threads.
	forwardRows = tileSize / 2
	// leastShareKeys keeps the joining of partial outputs a small share of the work.
	leastShareKeys = 4 * tileSize
)

// share is a task of the forward pass: what some keys add to the outputs of some queries.
type share struct {
	sequence int
	rows     block // of the sequence's slot, used or not
	keys     block
	partial  int // the first of the rows of partial outputs to which it writes, or direct
}

const direct = -1

// split cuts the work into shares, each sequence's last rows first, since under most
// masks they see the most keys. The keys of a sequence with few queries are split too,
// by its own shape alone, so that its outputs do not depend on the rest of the batch.
func (a *attention) split(d *device) (shares []share, partialRows, scores int, err error) {
	count, most := mask.Count(&a.schedule.batch), 0
	for index := range count {
		s := a.schedule.sequence(index)
		most += (s.Queries.End-s.Queries.Start)/forwardRows + 1 + min(s.KeyCount()/leastShareKeys, maxPartials)
	}
	if shares, err = reserve(d, &d.work.shares, most); err != nil {
		return nil, 0, 0, err
	}
	shares = shares[:0]
	for index := range count {
		s := a.schedule.sequence(index)
		slot, used := s.Queries.End-s.Queries.Start, s.Queries.Len()
		for i := number.CeilDiv(slot, forwardRows) - 1; i >= 0; i-- {
			rows := part(i, forwardRows, slot)
			queries := rows.within(block{0, used})
			keys := s.reach(queries, block{0, s.KeyCount()})
			scores += queries.count * keys.count
			step := keys.count
			if parts := min(keys.count/leastShareKeys, maxPartials); used <= forwardRows && parts > 1 {
				step = number.RoundUp(number.CeilDiv(keys.count, parts), tileSize)
			}
			shares = append(shares, share{index, rows, block{keys.first, step}, direct})
			for key := keys.first + step; key < keys.end(); key += step {
				shares = append(shares, share{index, queries, block{key, step}.within(keys), partialRows})
				partialRows += queries.count
			}
		}
	}
	return shares, partialRows, scores, nil
}

func (d *device) HSTU(args kernels.HSTU) error {
	b := d.bind("HSTU", check.HSTU(args, kernels.F32))
	a, out := b.hstu(&args), b.matrix(args.Out)
	return b.launch(func() error {
		if err := a.begin(d); err != nil {
			return err
		}
		shares, partialRows, scores, err := a.split(d)
		if err != nil || len(shares) == 0 {
			return err
		}
		memory, err := reserve(d, &d.work.floats, partialRows*out.cols)
		if err != nil {
			return err
		}
		partials, heads := matrix{memory, partialRows, out.cols, out.cols}, a.q.heads.Count
		// Each group of heads builds the bias again, so there are several only if threads would idle.
		groups := min(max(len(d.pool.workers)/len(shares), 1), heads)
		d.pool.each(len(shares)*groups, a.cost(scores), func(w *worker, task int) {
			a.forwardShare(w.scratch, shares[task/groups], evenPart(task%groups, groups, heads), out, partials)
		})
		for _, some := range shares {
			if some.partial != direct {
				first := a.schedule.sequence(some.sequence).Queries.Start + some.rows.first
				for i := range some.rows.count {
					vec.Add(out.row(first+i), out.row(first+i), partials.row(some.partial+i))
				}
			}
		}
		return nil
	})
}

// start clears some heads of the rows that a share writes, and returns them.
func (a *attention) start(some share, sequence *sequence, heads block, out, partials matrix) vec.Matrix {
	row := sequence.Queries.Start + some.rows.first
	if some.partial != direct {
		out, row = partials, some.partial
	}
	clearRows(out, block{row, some.rows.count}, a.v.columns(heads))
	return corner(out, row, 0)
}

// next moves a tile to the share's next keys of which its queries see any, if there are such.
func (some share) next(t *tile) bool {
	t.queries = some.rows.within(block{0, t.Queries.Len()})
	for key := max(some.keys.first, t.keys.end()); key < some.keys.end(); key += tileSize {
		if t.keys = (block{key, tileSize}).within(some.keys); t.look() {
			return true
		}
	}
	return false
}

func (a *hstu) forwardShare(s scratch, some share, heads block, out, partials matrix) {
	sequence := a.schedule.sequence(some.sequence)
	rows, t := a.start(some, &sequence, heads, out, partials), tile{sequence: &sequence}
	for some.next(&t) {
		a.forward(s, &t, heads, rows)
	}
}

// forward adds one tile's share to out, which starts at its first query.
func (a *hstu) forward(s scratch, t *tile, heads block, out vec.Matrix) {
	queryRow, keyRow, keyEnd, step := t.firstRow(), t.keyRow(max(t.keys.first, t.Cached)), t.keyRow(t.keys.end()), t.queries.count
	bias := a.bias.build(&s, t, nil, func(i int) {
		prefetchRows(&a.q.matrix, queryRow+i, queryRow+step, step)
		prefetchRows(&a.k.matrix, keyRow+i, keyEnd, step)
		prefetchRows(&a.v.matrix, keyRow+i, keyEnd, step)
	})
	memory, keyMemory, valueMemory := takeTile(&s).Data, a.k.takePanels(&s), a.v.takePanels(&s)
	for head := heads.first; head < heads.end(); head++ {
		keys := vec.PackTransposed(keyMemory, a.k.keys(s, t, head), a.k.heads.Size, t.keys.count)
		values := vec.Pack(valueMemory, a.v.keys(s, t, head), t.keys.count, a.v.heads.Size)
		q, o := a.q.head(a.q.matrix, queryRow, head), out.From(0, head*a.v.heads.Stride)
		for strip := range t.eachStrip {
			scores := vec.Matrix{Data: memory[:strip.rows.count*strip.cols.count], Stride: strip.cols.count}
			strip.dots(scores, q, keys, a.q.heads.Size, bias)
			a.dense.addTo(scores, t, strip, head)
			vec.SiLU(scores.Data, scores.Data, a.alpha, a.scale)
			for r := range strip.rows.count {
				if i := strip.rows.first + r; t.hides(i, strip.seen.count) {
					t.hide(i, scores.Row(r, strip.seen.end()-strip.cols.first), strip.cols.first)
				}
			}
			strip.addWeighted(o, a.v.outCols(), scores, values)
		}
	}
}
