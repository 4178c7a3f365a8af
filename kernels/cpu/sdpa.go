package cpu

import (
	"cmp"
	"math"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
)

// hiddenScore is that of a key that a query does not see.
var hiddenScore = float32(math.Inf(-1))

// broadcast is a [kernels.Broadcast], or its gradient.
type broadcast[E kernels.Element] struct {
	view[E]
	sequences, heads, queries int
}

func broadcastOf[E kernels.Element](b *binding, shape kernels.Broadcast, values kernels.Tensor) broadcast[E] {
	return broadcast[E]{viewOf[E](b, values), shape.Sequences, shape.Heads, shape.Queries}
}

// seenBy returns the entries for the leading columns of t.seen[i], as far as there are
// any. If the keys share one entry, it returns that alone.
func (b *broadcast[E]) seenBy(t *tile, i, head int) []E {
	query := t.queries.first + i
	if b.data == nil || b.queries > 1 && query >= b.queries {
		return nil
	}
	row := b.row((t.index%b.sequences*b.heads+head%b.heads)*b.queries + query%b.queries)
	if b.cols == 1 {
		return row
	}
	return cut(row, t.seen[i].shift(t.keys.first).within(block{0, b.cols}))
}

// sdpa is what softmax attention's forward and backward passes share.
type sdpa struct {
	attention
	out, logSums matrix
	scale        float32
	bias         broadcast[float32]
	visible      broadcast[byte]
	dropout      dropout
}

func (b *binding) sdpa(args *kernels.SDPA) *sdpa {
	var none kernels.Tensor
	keys, values := args.Heads, cmp.Or(args.ValueHeads, args.Heads)
	keys.Count = cmp.Or(args.KeyHeads, keys.Count)
	values.Count = keys.Count
	return &sdpa{
		attention: b.attention(args.Schedule,
			b.headed(args.Q, none, none, args.Heads), b.headed(args.K, none, args.Cache.K, keys), b.headed(args.V, none, args.Cache.V, values)),
		out: b.matrix(args.Out), logSums: b.matrix(args.LogSums),
		scale:   cmp.Or(args.Scale, float32(1/math.Sqrt(float64(args.Heads.Size)))),
		bias:    broadcastOf[float32](b, args.Bias, args.Bias.Values),
		visible: broadcastOf[byte](b, args.Visible, args.Visible.Values),
		dropout: b.dropout(args.Dropout),
	}
}

// score turns the products of query i with the keys of t.seen[i] into the arguments of its softmax.
func (a *sdpa) score(row []float32, t *tile, i, head int) {
	vec.Scale(row, row, a.scale)
	if bias := a.bias.seenBy(t, i, head); a.bias.cols == 1 && bias != nil {
		for j := range row {
			row[j] += bias[0]
		}
	} else if len(bias) > 0 {
		vec.Add(row[:len(bias)], row, bias)
	}
	for j, shown := range a.visible.seenBy(t, i, head) {
		if shown == 0 && a.visible.cols == 1 {
			fillWith(row, hiddenScore)
		} else if shown == 0 {
			row[j] = hiddenScore
		}
	}
	t.fillGaps(i, row, hiddenScore)
}

// drop applies dropout to what belongs to query i and the keys of t.seen[i].
func (a *sdpa) drop(row []float32, t *tile, i, head int) {
	if d := &a.dropout; d.keys != nil {
		draws := keyed.Draw(keyed.Row(d.keys[t.firstRow()+i], d.stream), head)
		vec.Dropout(row, row, draws+uint32(t.keys.first+t.seen[i].first)*keyed.Stride, d.threshold, d.scale)
	}
}

// exponentiate sets row = exp(row − base). Where base is −∞ so is each score, and its weight is 0.
func exponentiate(row []float32, base float32) {
	if base == hiddenScore {
		base = 0
	}
	vec.Exp(row, row, -base)
}
