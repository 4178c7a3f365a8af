package cpu

import (
	"cmp"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
)

// headed is one of Q, K and V.
type headed struct {
	matrix
	heads  kernels.Heads
	cached matrix
	fp8    quantized // if given, matrix is made from it at each run
}

func (b *binding) headed(values, scales, cached kernels.Tensor, heads kernels.Heads) headed {
	if values.Type == kernels.E4M3 {
		fp8 := kernels.Quantized{Codes: values, Scales: scales, Block: kernels.Block{Rows: 1, Cols: heads.Stride}}
		return headed{heads: heads, fp8: b.quantized(fp8)}
	}
	return headed{matrix: b.matrix(values), heads: heads, cached: b.matrix(cached)}
}

// head is the part of m, which is shaped as h, that starts at a row and a head.
func (h *headed) head(m matrix, row, head int) vec.Matrix { return corner(m, row, head*h.heads.Stride) }

// columns are those of some heads.
func (h *headed) columns(heads block) block {
	return block{heads.first * h.heads.Stride, heads.count * h.heads.Stride}
}

// outCols is the width written for a head. It takes in the head's padding, which
// zero panels keep zero, where that saves partial stores.
func (h *headed) outCols() int { return min(h.heads.Stride, number.RoundUp(h.heads.Size, vec.Lanes)) }

func (h *headed) takePanels(s *scratch) []float32 {
	return take[float32](s, tileSize*number.RoundUp(h.heads.Size, vec.PanelCols))
}

// keys returns one head of a tile's keys or values, gathered in s if any are cached.
func (h *headed) keys(s scratch, t *tile, head int) vec.Matrix {
	if t.keys.first >= t.Cached {
		return h.head(h.matrix, t.keyRow(t.keys.first), head)
	}
	size := h.heads.Size
	gathered := vec.Matrix{Data: h.takePanels(&s), Stride: number.RoundUp(size, vec.Lanes)}
	for j := 0; j < t.keys.count; {
		key := t.keys.first + j
		var from vec.Matrix
		run := t.keys.count - j
		if key < t.Cached {
			from, run = h.head(h.cached, t.cacheRow(key), head), min(run, t.Cached-key, t.pageSize-key%t.pageSize)
		} else {
			from = h.head(h.matrix, t.keyRow(key), head)
		}
		for i := range run {
			copy(gathered.Row(j+i, size), from.Row(i, size))
		}
		j += run
	}
	return gathered
}

// attention is what both passes of HSTU and SDPA share.
type attention struct {
	op       string
	q, k, v  headed
	capacity kernels.Capacity
	words    []int32
	schedule schedule // of the current run
}

func (b *binding) attention(planned kernels.Schedule, q, k, v headed) attention {
	capacity, words := planned.Capacity, planned.Words
	if want := b.device.ScheduleLen(capacity); b.err == nil && words.Cols != want {
		b.err = invalid(b.op, "Schedule.Words has %d columns, but its Capacity needs %d", words.Cols, want)
	}
	return attention{op: b.op, q: q, k: k, v: v, capacity: capacity, words: b.int32s(words)}
}

type hstu struct {
	attention
	alpha, scale float32
	bias         relativeBias
	dense        denseBias
}

func (b *binding) hstu(args *kernels.HSTU) *hstu {
	return &hstu{
		attention: b.attention(args.Schedule,
			b.headed(args.Q, args.Scales.Q, kernels.Tensor{}, args.Heads),
			b.headed(args.K, args.Scales.K, args.Cache.K, args.Heads),
			b.headed(args.V, args.Scales.V, args.Cache.V, cmp.Or(args.ValueHeads, args.Heads))),
		alpha: args.Alpha, scale: args.Scale,
		bias:  b.relativeBias(args.Bias, args.Cache.Times),
		dense: denseBias{b.matrix(args.DenseBias.Values), args.DenseBias.Heads},
	}
}

// begin reads the schedule, and widens FP8 operands.
func (a *attention) begin(d *device) error {
	if err := a.schedule.read(a.op, a.words, a.capacity); err != nil {
		return err
	}
	if a.q.fp8.codes.cols == 0 {
		return nil
	}
	queries, keys := rowsOf(a.schedule.batch.Queries), rowsOf(a.schedule.batch.Keys)
	memory, err := reserve(d, &d.work.operands, (queries+keys)*a.q.heads.Cols()+keys*a.v.heads.Cols())
	if err != nil {
		return err
	}
	a.v.widen(d, a.k.widen(d, a.q.widen(d, memory, queries), keys), keys)
	return nil
}

// widen writes the values of the leading rows to memory, and returns what is left of it.
func (h *headed) widen(d *device, memory []float32, rows int) []float32 {
	cols := h.heads.Cols()
	h.matrix = matrix{memory[:rows*cols], rows, cols, cols}
	d.pool.spans(rows, cols*slowCost, func(_ *worker, first, end int) {
		h.fp8.widen(corner(h.matrix, first, 0), between(first, end), block{0, cols})
	})
	return memory[rows*cols:]
}

// cost is that of the forward pass over a number of scores.
func (a *attention) cost(scores int) int {
	return scores * a.q.heads.Count * ((a.q.heads.Size+a.v.heads.Size)/productsPerCost + slowCost)
}

// evenPart is the index-th of so many nearly equal parts of n things.
func evenPart(index, parts, n int) block { return between(index*n/parts, (index+1)*n/parts) }

// dots writes the products of a strip of a tile's rows with its columns, plus an optional addend.
func (s strip) dots(dst, rows vec.Matrix, columns vec.Panels, depth int, addend vec.Matrix) {
	if addend.Data != nil {
		addend = addend.From(s.rows.first, s.cols.first)
	}
	vec.Multiply(vec.Product{
		Rows: s.rows.count, Cols: s.cols.count, Depth: depth,
		A: rows.From(s.rows.first, 0), B: columns.FromPanel(s.cols.first / vec.PanelCols), Addend: addend, C: dst,
	})
}

// addWeighted adds weights·values to the strip's rows of out. The weights start at its first column.
func (s strip) addWeighted(out vec.Matrix, cols int, weights vec.Matrix, values vec.Panels) {
	out = out.From(s.rows.first, 0)
	vec.Multiply(vec.Product{
		Rows: s.rows.count, Cols: cols, Depth: s.seen.count,
		A: weights.From(0, s.seen.first-s.cols.first), B: values.From(s.seen.first), Addend: out, C: out,
	})
}

// prefetchRows is prefetch for every step-th of some rows that m has.
func prefetchRows(m *matrix, first, end, step int) {
	for row := first; row < end; row += step {
		vec.Prefetch(m.data[row*m.stride:][:m.cols])
	}
}

func clearRows(m matrix, rows, cols block) {
	for i := range rows.count {
		clear(cut(m.row(rows.first+i), cols))
	}
}
