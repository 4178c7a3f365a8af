package attention

import (
	"math"
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// broadcasting is the shape of a [kernels.Broadcast], by a letter for each axis: B, H, Q
// and K in full, 1 if it is shared, and q and k if it ends before the longest sequence does.
type broadcasting string

var everyBroadcasting = []broadcasting{
	"BHQK", "1HQK", "B1QK", "11QK", "BH1K", "1H1K", "B11K", "111K", "BHQ1", "11Q1", "B111", "1H11", "1111", "BHqk", "11qK", "B11k",
}

// biasStyle says what a bias holds besides normal values.
type biasStyle string

const (
	maskingBias biasStyle = "masking" // −∞ where a mask would be false
	lowestBias  biasStyle = "lowest"  // the lowest finite value for the first 70 keys, short of a sequence's last
	sunkenBias  biasStyle = "sunken"  // about −128 everywhere, which is no mask although its exponential is 0 in F32
	risingBias  biasStyle = "rising"  // each tile of keys outweighs all before it
)

// shaped returns an array of one value.
func (a sdpa) shaped(shape broadcasting, value float64) reference.Broadcast {
	queries, keys := 1, 1
	for _, s := range reference.Sequences(a.host.Batch) {
		queries, keys = max(queries, s.Queries), max(keys, s.Keys)
	}
	size := func(letter string, full int) int {
		switch {
		case strings.Contains(string(shape), letter):
			return full
		case strings.Contains(string(shape), strings.ToLower(letter)):
			return max(2*full/3, 1)
		}
		return 1
	}
	b := reference.Broadcast{Sequences: size("B", a.args.Schedule.Capacity.Sequences), Heads: size("H", a.heads.Count), Queries: size("Q", queries)}
	rows, cols := b.Sequences*b.Heads*b.Queries, size("K", keys)
	b.Values = reference.Matrix{Rows: rows, Cols: cols, Data: slices.Repeat([]float64{value}, rows*cols)}
	return b
}

// drawsHidden hides a third of the entries, some rows in all, and the first 128 keys of some others.
func drawsHidden(r *rig.Rig, row, col int) bool {
	return row%7 == 3 || row%7 == 5 && col < 128 || r.Random.IntN(3) == 0
}

func (a sdpa) drawVisible(r *rig.Rig, shape broadcasting) reference.Broadcast {
	if shape == "" {
		return reference.Broadcast{}
	}
	b := a.shaped(shape, 0)
	for at := range b.Values.Data {
		if at == 0 || !drawsHidden(r, at/b.Values.Cols, at%b.Values.Cols) {
			b.Values.Data[at] = 1
		}
	}
	return b
}

// drawBias leaves NaN wherever the masks show no query a key.
func (a sdpa) drawBias(r *rig.Rig, shape broadcasting, style biasStyle) reference.Broadcast {
	if shape == "" {
		return reference.Broadcast{}
	}
	b := a.shaped(shape, math.NaN())
	draw := func(row, col int, isLast bool) float64 {
		value := r.Random.NormFloat64()
		switch {
		case style == maskingBias && drawsHidden(r, row, col):
			return math.Inf(-1)
		case style == lowestBias && col < 70 && !isLast && a.f16:
			return -65504
		case style == lowestBias && col < 70 && !isLast:
			return -0x1.FEp127
		case style == sunkenBias:
			value -= 128
		case style == risingBias:
			value += float64(col) / 8
		}
		return reference.BF16(reference.F16(value))
	}
	for _, s := range reference.Sequences(a.host.Batch) {
		for head := 0; head < a.heads.Count && !a.isPoisoned(s); head++ {
			for score := range s.Queries * s.Keys {
				query, key := score/s.Keys, score%s.Keys
				if at, ok := b.Index(s.Index, head, query, key); ok && math.IsNaN(b.Values.Data[at]) && a.host.Shows(&s, query, key, head) {
					b.Values.Data[at] = draw(at/b.Values.Cols, at%b.Values.Cols, key == s.Keys-1)
				}
			}
		}
	}
	return b
}

func broadcastInput(r *rig.Rig, name string, dtype kernels.DType, b reference.Broadcast) kernels.Broadcast {
	if !b.Values.Present() {
		return kernels.Broadcast{}
	}
	return kernels.Broadcast{Values: r.Constant(name, dtype, b.Values), Sequences: b.Sequences, Heads: b.Heads, Queries: b.Queries}
}
