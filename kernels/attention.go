package kernels

// MaxHeadSize is the largest Heads.Size of attention.
const MaxHeadSize = 256

// TimeBuckets is the length of the time table of a RelativeBias.
const TimeBuckets = 129

// RelativeBias is a bias that the heads share. For a query at position r and key c,
// with N = (Position.Cols + 1) / 2, it is
//
//	Position[clamp(N − 1 + c − r, 0, 2N − 2)] + Time[bucket(the query's time − the key's)]
//	bucket(Δ) = min(128, trunc(ln(max(|Δ|, 1)) / 0.301)), in F32
//
// Times need not be ordered, and lie within ±2⁶². The zero RelativeBias adds nothing.
type RelativeBias struct {
	QueryTimes, KeyTimes Tensor // I64 [1, rows of Q] and [1, rows of K]
	Position             Tensor // F32 [1, 2N−1]
	Time                 Tensor // F32 [1, TimeBuckets]
}

// Present reports whether b was given.
func (b RelativeBias) Present() bool { return b.Position.Present() }

// DenseBias is a bias given in full. With M = Capacity.Longest, that of sequence b,
// head h, position r and key c is at row (b × Heads + h) × M + r, column c, and 0
// where r is negative. Entries that no query sees may hold anything.
type DenseBias struct {
	Values Tensor // the type of Out, [Capacity.Sequences × Heads × M, M]
	Heads  int    // 1, which all heads share, or their number
}

// HeadScales turns FP8 operands into values: each is its code times the scale of its
// row and head. [QuantizeHeads] makes them.
type HeadScales struct {
	Q, K, V Tensor // F32 [rows, Heads.Count]
}

// HSTU is pointwise attention over sequences packed end to end. For each head,
//
//	Out[i] = Scale × Σ silu(Alpha × (Q[i]·K[c] + bias(i, c))) × V[c]
//
// over the keys c that query i sees; if there are none it is 0. No sequence
// affects another, even if it holds NaN.
//
// Q, K, V and Out are all float or, where the float is BF16, all F16. Or Q, K and V
// are E4M3, with Scales and without a Cache, and Out is float.
type HSTU struct {
	Q, K         Tensor // [Capacity.Queries and Capacity.Keys, Heads.Cols()]
	V, Out       Tensor // [Capacity.Keys and Capacity.Queries, ValueHeads.Cols()]
	Heads        Heads
	ValueHeads   Heads // as many as Heads; if zero, the same
	Schedule     Schedule
	Alpha, Scale float32
	Bias         RelativeBias
	DenseBias    DenseBias // the two biases add
	Cache        Cache     // given exactly when Capacity.CacheRows is
	Scales       HeadScales
}

// HSTUBackward computes the gradients of an HSTU, whose Out it ignores. Those of
// FP8 operands are by their values.
type HSTUBackward struct {
	HSTU
	DOut, DQ, DK, DV Tensor // of Out's type, shaped as Out, Q, K and V
	// The gradients of biases are F32, shaped as their bias, and added to.
	DPosition, DTime Tensor // given exactly when Bias is
	DDenseBias       Tensor // optional
}

// QuantizeHeads converts an operand of attention to FP8 by the rule of [Quantize]. The rows
// of one group share their scales: one for each head or, with AllHeads, one in all. So groups
// can be blocks of a sequence, sequences or the whole tensor. Without Groups each row is its own.
type QuantizeHeads struct {
	X        Tensor // float [T, Heads.Cols()]
	Heads    Heads
	Groups   Tensor // I32 [1, T], each below T; a row whose group is outside that range counts as zeros
	AllHeads bool
	Codes    Tensor // E4M3, shaped as X
	Scales   Tensor // F32 [T, Heads.Count]
	Live     Tensor
}
