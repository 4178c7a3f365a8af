package kernels

// MaxHeadSize is the largest Heads.Size of attention.
const MaxHeadSize = 64

// TimeBuckets is the length of the time table of a RelativeBias.
const TimeBuckets = 129

// RelativeBias is the bias that the heads of HSTU share. For query i and key j of
// one sequence, and N = (Position.Cols + 1) / 2, it is
//
//	Position[max(N − 1 + j − i, 0)] + Time[bucket(QueryTimes[i] − KeyTimes[j])]
//	bucket(Δ) = min(128, trunc(ln(max(|Δ|, 1)) / 0.301)), in F32
//
// Times need not be ordered, and lie within ±2⁶². The zero RelativeBias adds nothing.
type RelativeBias struct {
	QueryTimes, KeyTimes Tensor // I64 [1, T]
	Position             Tensor // F32 [1, 2N−1]
	Time                 Tensor // F32 [1, TimeBuckets]
}

// Present reports whether b was given.
func (b RelativeBias) Present() bool { return b.Position.Present() }

// HSTU is causal pointwise attention over sequences packed end to end:
//
//	Out[i] = Scale × Σ_{j ≤ i} silu(Alpha × (Q[i]·K[j] + bias(i, j))) × V[j]
//
// for each head. Rows past the last sequence are dead.
type HSTU struct {
	Q, K, V, Out Tensor // float [T, Heads.Cols()]
	Heads        Heads
	Schedule     Tensor // I32 [1, ScheduleLen], starting with what AppendSchedule gave
	Alpha, Scale float32
	Bias         RelativeBias
}

// HSTUBackward computes the gradients of an HSTU, whose Out it ignores.
type HSTUBackward struct {
	HSTU
	DOut, DQ, DK, DV Tensor // shaped as Q
	DPosition, DTime Tensor // F32, shaped as their tables and added to; given exactly when Bias is
}
