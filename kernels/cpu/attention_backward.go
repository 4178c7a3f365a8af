package cpu

import (
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
	"github.com/transducer/transducer/kernels/internal/mask"
)

// gradients are those of attention's output and operands.
type gradients struct {
	dOut, dQ, dK, dV matrix
}

func (b *binding) gradients(dOut, dQ, dK, dV kernels.Tensor) gradients {
	return gradients{b.matrix(dOut), b.matrix(dQ), b.matrix(dK), b.matrix(dV)}
}

type hstuBackward struct {
	*hstu
	gradients
	dDense denseBias
}

// tileRow is a row of the square grid of tiles that covers a sequence's two slots.
type tileRow struct {
	sequence, index int
	side            int   // of the grid, in tiles
	reach           block // the keys that its queries see
}

// keys is those that the row meets in a round, if it sees any of them.
func (r tileRow) keys(round int) block {
	return block{(r.index - round + r.side) % r.side * tileSize, tileSize}.within(r.reach)
}

// tileRows returns the rows of every sequence's grid, and as much room again.
func (a *attention) tileRows(d *device) (rows, room []tileRow, err error) {
	batch := &a.schedule.batch
	most := mask.Count(batch) + (rowsOf(batch.Queries)+rowsOf(batch.Keys))/tileSize
	memory, err := reserve(d, &d.work.tileRows, 2*most)
	if err != nil {
		return nil, nil, err
	}
	rows = memory[:0]
	for index := range mask.Count(batch) {
		s := a.schedule.sequence(index)
		side := number.CeilDiv(max(s.Queries.End-s.Queries.Start, s.Keys.End-s.Keys.Start), tileSize)
		for i := side - 1; i >= 0; i-- {
			queries := block{i * tileSize, tileSize}.within(block{0, s.Queries.Len()})
			rows = append(rows, tileRow{index, i, side, s.reach(queries, block{0, s.KeyCount()})})
		}
	}
	return rows, memory[most:], nil
}

// eachRound goes through every grid a wrapped diagonal at a time, and gives run the rows
// that have work. The tiles of one round share no queries and no keys, so they add to the
// gradients side by side, and in an order that the shapes fix.
func (a *attention) eachRound(rows, room []tileRow, run func(round int, busy []tileRow, cost int)) {
	for round := 0; len(rows) > 0; round++ {
		busy, scores := room[:0], 0
		for _, row := range rows {
			if keys := row.keys(round); round == 0 || keys.count > 0 {
				busy, scores = append(busy, row), scores+tileSize*keys.count
			}
		}
		run(round, busy, 2*a.cost(scores))
		rows = slices.DeleteFunc(rows, func(r tileRow) bool { return r.side == round+1 || r.reach.count == 0 })
	}
}

// enter sets a tile to a row's part of a round, and reports whether anything is seen in it.
// The first round touches each row of the gradients once, and clears it for some key heads.
func (a *attention) enter(t *tile, row tileRow, round int, g *gradients, keyHeads block) bool {
	own := block{row.index * tileSize, tileSize}
	if round == 0 {
		in := func(slot mask.Slot) block { return own.shift(slot.Start).within(between(slot.Start, slot.End)) }
		clearRows(g.dQ, in(t.Queries), a.q.columns(a.readers(keyHeads)))
		clearRows(g.dK, in(t.Keys), a.k.columns(keyHeads))
		clearRows(g.dV, in(t.Keys), a.v.columns(keyHeads))
	}
	t.queries, t.keys = own.within(block{0, t.Queries.Len()}), row.keys(round)
	return t.look()
}

// readers are the query heads that read some key heads.
func (a *attention) readers(keyHeads block) block {
	group := a.q.heads.Count / a.k.heads.Count
	return block{keyHeads.first * group, keyHeads.count * group}
}

func (d *device) HSTUBackward(args kernels.HSTUBackward) error {
	b := d.bind("HSTUBackward", check.HSTUBackward(args, kernels.F32))
	a := &hstuBackward{
		b.hstu(&args.HSTU), b.gradients(args.DOut, args.DQ, args.DK, args.DV),
		denseBias{b.matrix(args.DDenseBias), args.DenseBias.Heads},
	}
	dPosition, dTime := b.floats(args.DPosition), b.floats(args.DTime)
	return b.launch(func() error {
		if err := a.begin(d); err != nil {
			return err
		}
		rows, room, err := a.tileRows(d)
		if err != nil {
			return err
		}
		size := a.bias.gradientSize()
		partials, err := reserve(d, &d.work.doubles, min(len(rows), maxPartials)*size)
		if err != nil {
			return err
		}
		clear(partials)
		a.eachRound(rows, room, func(round int, busy []tileRow, cost int) {
			lanes := min(len(busy), maxPartials) // each has its own sums for the bias
			d.pool.each(lanes, cost, func(w *worker, lane int) {
				for i := lane; i < len(busy); i += lanes {
					sequence := a.schedule.sequence(busy[i].sequence)
					if t := (tile{sequence: &sequence}); a.enter(&t, busy[i], round, &a.gradients, block{0, a.k.heads.Count}) {
						a.backward(w.scratch, &t, partials[lane*size:][:size])
					}
				}
			})
		})
		if len(partials) > 0 {
			joinLanes(d, partials, size).addTo(dPosition, dTime)
		}
		return nil
	})
}

// backward adds one tile's share to every gradient.
func (a *hstuBackward) backward(s scratch, t *tile, dBias biasGradient) {
	queryRow, keyRow, step := t.firstRow(), t.keyRow(t.keys.first), t.queries.count
	buckets := take[byte](&s, tileSize*tileSize)
	bias := a.bias.build(&s, t, buckets, func(i int) {
		for _, m := range [...]*matrix{&a.q.matrix, &a.dOut, &a.dQ} {
			prefetchRows(m, queryRow+i, queryRow+step, step)
		}
		for _, m := range [...]*matrix{&a.k.matrix, &a.v.matrix, &a.dK, &a.dV} {
			prefetchRows(m, keyRow+i, keyRow+t.keys.count, step)
		}
	})
	weights, dScores, headSum := takeTile(&s), takeTile(&s), takeTile(&s)
	keyMemory, valueMemory, keyRowMemory := a.k.takePanels(&s), a.v.takePanels(&s), a.k.takePanels(&s)
	size, valueSize, watchers := a.k.heads.Size, a.v.heads.Size, t.watchers()
	t.clearBlind(weights, dScores, headSum)
	for head := range a.q.heads.Count {
		q, dOut, k := a.q.head(a.q.matrix, queryRow, head), a.v.head(a.dOut, queryRow, head), a.k.keys(s, t, head)
		keyColumns := vec.PackTransposed(keyMemory, k, size, t.keys.count)
		valueColumns := vec.PackTransposed(valueMemory, a.v.keys(s, t, head), valueSize, t.keys.count)
		keyRows := vec.Pack(keyRowMemory, k, t.keys.count, size)
		grads := dScores
		if head == 0 {
			grads = headSum
		}
		for strip := range t.eachStrip {
			scores, stripGrads := weights.From(strip.rows.first, strip.cols.first), grads.From(strip.rows.first, strip.cols.first)
			strip.dots(scores, q, keyColumns, size, bias)
			a.dense.addTo(scores, t, strip, head)
			strip.dots(stripGrads, dOut, valueColumns, valueSize, vec.Matrix{})
			for i := strip.rows.first; i < strip.rows.end(); i++ {
				weight, grad := weights.Row(i, tileSize), grads.Row(i, tileSize)
				vec.SiLUBoth(cut(weight, strip.cols), cut(grad, strip.cols), a.alpha, a.scale)
				if t.hides(i, t.keys.count) {
					t.hide(i, weight[:t.keys.count], 0)
					t.hide(i, grad[:t.keys.count], 0)
				}
				if head > 0 && bias.Data != nil {
					sum := cut(headSum.Row(i, tileSize), strip.cols)
					vec.Add(sum, sum, cut(grad, strip.cols))
				}
				if a.dDense.data != nil {
					dDense := a.dDense.seenBy(t, i, head)
					vec.Add(dDense, dDense, cut(grad, t.seen[i]))
				}
			}
			strip.addWeighted(a.q.head(a.dQ, queryRow, head), a.q.outCols(), stripGrads, keyRows)
		}
		t.addToKeys(&watchers, a.v.head(a.dV, keyRow, head), a.v.outCols(), weights, vec.Pack(valueMemory, dOut, t.queries.count, valueSize))
		t.addToKeys(&watchers, a.k.head(a.dK, keyRow, head), a.k.outCols(), grads, vec.Pack(keyMemory, q, t.queries.count, size))
	}
	if bias.Data != nil {
		dBias.add(s, t, headSum, buckets)
	}
}

// clearBlind zeroes the scores of the queries that see nothing. Their strip may be
// skipped, and yet lie between others that addToKeys reads.
func (t *tile) clearBlind(tiles ...vec.Matrix) {
	for i, seen := range t.seen[:t.queries.count] {
		for j := 0; seen.count == 0 && j < len(tiles); j++ {
			clear(tiles[j].Row(i, t.keys.count))
		}
	}
}

// addToKeys adds weightsᵀ·values to the rows of the tile's keys.
func (t *tile) addToKeys(watchers *[tileStrips]block, out vec.Matrix, cols int, weights vec.Matrix, values vec.Panels) {
	for index, strips := range watchers {
		if strips.count > 0 {
			keys := part(index, vec.StripRows, t.keys.count)
			rows := between(strips.first*vec.StripRows, min(strips.end()*vec.StripRows, t.queries.count))
			out := out.From(keys.first, 0)
			vec.Multiply(vec.Product{
				Rows: keys.count, Cols: cols, Depth: rows.count,
				A: weights.From(rows.first, keys.first), TransposedA: true, B: values.From(rows.first), Addend: out, C: out,
			})
		}
	}
}
