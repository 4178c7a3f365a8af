package cpu

import (
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

const (
	// tileSize is the side of a tile of scores: whole strips, and whole panels.
	tileSize = 96
	// forwardRows is less, so that one user's request has tasks for several threads.
	forwardRows = tileSize / 2
)

// tile is the scores of some queries against some keys of one sequence.
type tile struct{ queries, keys block }

// visible is the number of keys that the tile's query i sees.
func (t tile) visible(i int) int { return min(t.keys.count, t.queries.first+i+1-t.keys.first) }

// strip returns the queries that are multiplied together from i on, and the keys
// that the last of them sees.
func (t tile) strip(i int) (rows, keys int) {
	rows = min(vec.StripRows, t.queries.count-i)
	return rows, t.visible(i + rows - 1)
}

func takeTile(s *scratch) vec.Matrix {
	return vec.Matrix{Data: take[float32](s, tileSize*tileSize), Stride: tileSize}
}

func takePanels(s *scratch) []float32 { return take[float32](s, tileSize*kernels.MaxHeadSize) }

type attention struct {
	q, k, v      matrix
	heads        kernels.Heads
	alpha, scale float32
	schedule     []int32
	bias         relativeBias
}

func (b *binding) attention(args *kernels.HSTU) *attention {
	return &attention{
		b.matrix(args.Q), b.matrix(args.K), b.matrix(args.V), args.Heads, args.Alpha, args.Scale,
		b.int32s(args.Schedule), b.relativeBias(args.Bias),
	}
}

// cost is that of the forward pass over a number of scores.
func (a *attention) cost(scores int) int {
	return scores * a.heads.Count * (2*a.heads.Size/productsPerCost + slowCost)
}

// outCols is the width written for a head. It takes in the head's padding, which
// zero panels keep zero, where that saves partial stores.
func (a *attention) outCols() int { return min(a.heads.Stride, roundUp(a.heads.Size, vec.Lanes)) }

// dots writes the products of a strip of the tile's queries with its keys, plus an optional addend.
func (a *attention) dots(t tile, i int, dst, queries vec.Matrix, keys vec.Panels, addend vec.Matrix) {
	rows, visible := t.strip(i)
	if addend.Data != nil {
		addend = addend.From(i, 0)
	}
	vec.Multiply(vec.Product{
		Rows: rows, Cols: roundUp(visible, vec.Lanes), Depth: a.heads.Size,
		A: queries.From(i, 0), B: keys, Addend: addend, C: dst,
	})
}

// addWeighted adds weights·values to the rows of a strip of the tile's queries.
func (a *attention) addWeighted(t tile, i int, out, weights vec.Matrix, values vec.Panels) {
	rows, visible := t.strip(i)
	for r := range rows {
		clear(weights.Row(r, visible)[t.visible(i+r):])
	}
	out = out.From(i, 0)
	vec.Multiply(vec.Product{Rows: rows, Cols: a.outCols(), Depth: visible, A: weights, B: values, Addend: out, C: out})
}

func (a *attention) forward(s scratch, t tile, out matrix) {
	bias := a.bias.build(&s, t, nil, func(i int) {
		prefetch(a.q, t.queries.first+i)
		for j := i; j < t.keys.count; j += t.queries.count {
			prefetch(a.k, t.keys.first+j)
			prefetch(a.v, t.keys.first+j)
		}
	})
	scores, keyMemory, valueMemory := takeTile(&s), takePanels(&s), takePanels(&s)
	for head := range a.heads.Count {
		col := head * a.heads.Stride
		keys := vec.PackTransposed(keyMemory, corner(a.k, t.keys.first, col), a.heads.Size, t.keys.count)
		values := vec.Pack(valueMemory, corner(a.v, t.keys.first, col), t.keys.count, a.heads.Size)
		q, o := corner(a.q, t.queries.first, col), corner(out, t.queries.first, col)
		for i := 0; i < t.queries.count; i += vec.StripRows {
			rows, visible := t.strip(i)
			strip := vec.Matrix{Data: scores.Data, Stride: roundUp(visible, vec.Lanes)}
			a.dots(t, i, strip, q, keys, bias)
			vec.SiLU(strip.Data[:rows*strip.Stride], strip.Data, a.alpha, a.scale)
			a.addWeighted(t, i, o, strip, values)
		}
	}
}

func clearRows(m matrix, rows block) {
	for i := range rows.count {
		clear(m.row(rows.first + i))
	}
}

func (d *device) HSTU(args kernels.HSTU) error {
	const op = "HSTU"
	b := d.bind(op, check.HSTU(args, kernels.F32))
	a, out := b.attention(&args), b.matrix(args.Out)
	return b.launch(func() error {
		blocks, scores, err := d.splitSchedule(op, a.schedule, out.rows, forwardRows)
		if err != nil {
			return err
		}
		d.pool.each(len(blocks), a.cost(scores), func(w *worker, task int) {
			queries := blocks[task]
			clearRows(out, queries.block)
			for key, end := queries.start, queries.first+queries.count; key < end; key += tileSize {
				a.forward(w.scratch, tile{queries.block, block{key, min(tileSize, end-key)}}, out)
			}
		})
		return nil
	})
}

type attentionBackward struct {
	*attention
	dOut, dQ, dK, dV matrix
}

// backward adds one square tile's share to every gradient.
func (a *attentionBackward) backward(s scratch, t tile, dBias biasGradient) {
	buckets := take[byte](&s, tileSize*tileSize)
	bias := a.bias.build(&s, t, buckets, func(i int) {
		prefetch(a.q, t.queries.first+i)
		prefetch(a.dOut, t.queries.first+i)
		prefetch(a.dQ, t.queries.first+i)
		for j := i; j < t.keys.count; j += t.queries.count {
			prefetch(a.k, t.keys.first+j)
			prefetch(a.v, t.keys.first+j)
			prefetch(a.dK, t.keys.first+j)
			prefetch(a.dV, t.keys.first+j)
		}
	})
	weights, dScores, headSum := takeTile(&s), takeTile(&s), takeTile(&s)
	first, second, third := takePanels(&s), takePanels(&s), takePanels(&s)
	size := a.heads.Size
	for head := range a.heads.Count {
		col := head * a.heads.Stride
		q, dOut, k := corner(a.q, t.queries.first, col), corner(a.dOut, t.queries.first, col), corner(a.k, t.keys.first, col)
		keyColumns := vec.PackTransposed(first, k, size, t.keys.count)
		valueColumns := vec.PackTransposed(second, corner(a.v, t.keys.first, col), size, t.keys.count)
		keyRows := vec.Pack(third, k, t.keys.count, size)
		grads := dScores
		if head == 0 {
			grads = headSum
		}
		for i := 0; i < t.queries.count; i += vec.StripRows {
			a.dots(t, i, weights.From(i, 0), q, keyColumns, bias)
			a.dots(t, i, grads.From(i, 0), dOut, valueColumns, vec.Matrix{})
			rows, visible := t.strip(i)
			width := roundUp(visible, vec.Lanes)
			for r := i; r < i+rows; r++ {
				vec.SiLUBoth(weights.Row(r, width), grads.Row(r, width), a.alpha, a.scale)
				if head > 0 && bias.Data != nil {
					vec.Add(headSum.Row(r, width), headSum.Row(r, width), grads.Row(r, width))
				}
				clear(weights.Row(r, visible)[t.visible(r):])
			}
			a.addWeighted(t, i, corner(a.dQ, t.queries.first, col), grads.From(i, 0), keyRows)
		}
		a.addToKeys(t, corner(a.dV, t.keys.first, col), weights, vec.Pack(first, dOut, t.queries.count, size))
		a.addToKeys(t, corner(a.dK, t.keys.first, col), grads, vec.Pack(first, q, t.queries.count, size))
	}
	if bias.Data != nil {
		dBias.add(s, t, headSum, buckets)
	}
}

// addToKeys adds weightsᵀ·values to the rows of the tile's keys.
func (a *attentionBackward) addToKeys(t tile, out, weights vec.Matrix, values vec.Panels) {
	for j := 0; j < t.keys.count; j += vec.StripRows {
		i := max(0, t.keys.first+j-t.queries.first) // the first query that sees key j
		vec.Multiply(vec.Product{
			Rows: min(vec.StripRows, t.keys.count-j), Cols: a.outCols(), Depth: t.queries.count - i,
			A: weights.From(i, j), TransposedA: true, B: values.From(i), Addend: out.From(j, 0), C: out.From(j, 0),
		})
	}
}

// HSTUBackward goes through the tiles a diagonal at a time. Those of one diagonal
// share no queries and no keys, so they add to the gradients side by side, and in
// an order that the shapes fix.
func (d *device) HSTUBackward(args kernels.HSTUBackward) error {
	const op = "HSTUBackward"
	b := d.bind(op, check.HSTUBackward(args, kernels.F32))
	a := &attentionBackward{b.attention(&args.HSTU), b.matrix(args.DOut), b.matrix(args.DQ), b.matrix(args.DK), b.matrix(args.DV)}
	dPosition, dTime := b.floats(args.DPosition), b.floats(args.DTime)
	return b.launch(func() error {
		blocks, scores, err := d.splitSchedule(op, a.schedule, a.q.rows, tileSize)
		if err != nil {
			return err
		}
		size := a.bias.gradientSize()
		partials, err := reserve(d, &d.work.doubles, min(len(blocks), maxPartials)*size)
		if err != nil {
			return err
		}
		clear(partials)
		for distance := 0; len(blocks) > 0; {
			lanes := min(len(blocks), maxPartials) // each has its own sums for the bias
			d.pool.each(lanes, 2*a.cost(scores), func(w *worker, lane int) {
				for i := lane; i < len(blocks); i += lanes {
					t := tile{blocks[i].block, block{blocks[i].first - distance, tileSize}}
					if distance == 0 {
						t.keys = t.queries
						clearRows(a.dQ, t.queries)
						clearRows(a.dK, t.keys)
						clearRows(a.dV, t.keys)
					}
					a.backward(w.scratch, t, partials[lane*size:][:size])
				}
			})
			distance += tileSize
			blocks = slices.DeleteFunc(blocks, func(b rowBlock) bool { return b.first-distance < b.start })
		}
		for at := 0; at < len(partials); at += size {
			biasGradient(partials[at:][:size]).addTo(dPosition, dTime)
		}
		return nil
	})
}
