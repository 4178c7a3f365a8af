package cpu

import (
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// rowOfOnes lets vec.Combine add one number to a row of a tile.
var rowOfOnes = slices.Repeat([]float32{1}, tileSize)

type sdpaBackward struct {
	*sdpa
	gradients
	dBias broadcast[float32]
}

func (d *device) SDPABackward(args kernels.SDPABackward) error {
	b := d.bind("SDPABackward", check.SDPABackward(args, kernels.F32))
	a := &sdpaBackward{
		b.sdpa(&args.SDPA), b.gradients(args.DOut, args.DQ, args.DK, args.DV), broadcastOf[float32](&b, args.Bias, args.DBias),
	}
	return b.launch(func() error {
		if err := a.begin(d); err != nil {
			return err
		}
		rows, room, err := a.tileRows(d)
		if err != nil {
			return err
		}
		a.eachRound(rows, room, func(round int, busy []tileRow, cost int) {
			lanes, groups := min(len(busy), maxPartials), 1
			if lanes > 0 && (!a.dBias.present() || a.dBias.heads > 1) {
				groups = min(max(tasksPerThread*len(d.pool.workers)/lanes, 1), a.k.heads.Count)
			}
			d.pool.each(lanes*groups, cost, func(w *worker, task int) {
				keyHeads := evenPart(task%groups, groups, a.k.heads.Count)
				for i, row := range busy {
					if a.lane(i, row, round)%lanes != task/groups {
						continue
					}
					sequence := a.schedule.sequence(row.sequence)
					if t := (tile{sequence: &sequence}); a.enter(&t, row, round, &a.gradients, keyHeads) {
						a.backward(w.scratch, &t, keyHeads)
					}
				}
			})
		})
		return nil
	})
}

// lane numbers the index-th tile of a round. Tiles that may add to the same entry of the
// bias's gradient get the same number, so that one task takes them in order.
func (a *sdpaBackward) lane(index int, row tileRow, round int) int {
	switch bias := &a.dBias; {
	case !bias.present():
		return index
	case bias.queries == 1 && bias.cols == 1:
		return row.sequence % bias.sequences
	case bias.sequences > 1:
		return index
	case bias.queries > 1:
		return row.index
	}
	return row.keys(round).first / tileSize
}

// backward adds one tile's share to the gradients of some key heads, and of the query heads that read them.
func (a *sdpaBackward) backward(s scratch, t *tile, keyHeads block) {
	queryRow, keyRow, size, valueSize, watchers := t.firstRow(), t.keyRow(t.keys.first), a.k.heads.Size, a.v.heads.Size, t.watchers()
	weights, grads := takeTile(&s), takeTile(&s)
	keyMemory, valueMemory, keyRowMemory := a.k.takePanels(&s), a.v.takePanels(&s), a.k.takePanels(&s)
	queryMemory, dOutMemory := a.k.takePanels(&s), a.v.takePanels(&s)
	t.clearBlind(weights, grads)
	for keyHead := keyHeads.first; keyHead < keyHeads.end(); keyHead++ {
		k, readers := a.k.keys(s, t, keyHead), a.readers(block{keyHead, 1})
		keyColumns, keyRows := vec.PackTransposed(keyMemory, k, size, t.keys.count), vec.Pack(keyRowMemory, k, t.keys.count, size)
		valueColumns := vec.PackTransposed(valueMemory, a.v.keys(s, t, keyHead), valueSize, t.keys.count)
		for head := readers.first; head < readers.end(); head++ {
			q, out, dOut := a.q.head(a.q.matrix, queryRow, head), a.v.head(a.out, queryRow, head), a.v.head(a.dOut, queryRow, head)
			for strip := range t.eachStrip {
				stripGrads := grads.From(strip.rows.first, strip.cols.first)
				strip.dots(weights.From(strip.rows.first, strip.cols.first), q, keyColumns, size, vec.Matrix{})
				strip.dots(stripGrads, dOut, valueColumns, valueSize, vec.Matrix{})
				for i := strip.rows.first; i < strip.rows.end(); i++ {
					weight, grad := weights.Row(i, t.keys.count), grads.Row(i, t.keys.count)
					if seen := t.seen[i]; seen.count > 0 {
						a.differentiate(cut(weight, seen), cut(grad, seen), vec.Dot(out.Row(i, valueSize), dOut.Row(i, valueSize)), t, i, head)
					}
					if t.hides(i, t.keys.count) {
						t.hide(i, weight, 0)
						t.hide(i, grad, 0)
					}
				}
				strip.addWeighted(a.q.head(a.dQ, queryRow, head), a.q.outCols(), stripGrads, keyRows)
			}
			t.addToKeys(&watchers, a.v.head(a.dV, keyRow, keyHead), a.v.outCols(), weights, vec.Pack(dOutMemory, dOut, t.queries.count, valueSize))
			t.addToKeys(&watchers, a.k.head(a.dK, keyRow, keyHead), a.k.outCols(), grads, vec.Pack(queryMemory, q, t.queries.count, size))
		}
	}
}

// differentiate turns query i's products with the keys of t.seen[i] into the weights of their
// values, and the gradients of those weights into the products'. mean is Out[i]·DOut[i].
func (a *sdpaBackward) differentiate(weights, grads []float32, mean float32, t *tile, i, head int) {
	a.score(weights, t, i, head)
	exponentiate(weights, a.logSums.row(head)[t.firstRow()+i])
	a.drop(grads, t, i, head)
	vec.Combine(grads, grads, rowOfOnes, 1, -mean)
	vec.Mul(grads, grads, weights)
	if dBias := a.dBias.seenBy(t, i, head); a.dBias.cols == 1 && dBias != nil {
		dBias[0] += vec.Sum(grads)
	} else if len(dBias) > 0 {
		vec.Add(dBias, dBias, grads)
	}
	vec.Scale(grads, grads, a.scale)
	a.drop(weights, t, i, head)
}
