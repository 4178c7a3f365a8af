package kernels

// Broadcast is a [Sequences, Heads, Queries, Values.Cols] array over sequence b, head h,
// query i and key c, each numbered within its sequence. A dimension of 1 is shared by all.
// Otherwise Sequences is Capacity.Sequences, Heads is the number of query heads, and
// Queries and Values.Cols bound the queries and the keys of one sequence. What lies
// past those two bounds counts as absent. Entries of a bias whose keys the masks hide
// may hold anything.
type Broadcast struct {
	Values                    Tensor // (b, h, i, c) is at row (b × Heads + h) × Queries + i, column c
	Sequences, Heads, Queries int
}

// Present reports whether b was given.
func (b Broadcast) Present() bool { return b.Values.Present() }

// SDPA is softmax attention over sequences packed end to end; a dense batch is one of
// equal lengths. For each head,
//
//	P[i] = softmax(Scale × Q[i]·K[c] + Bias(i, c))    Out[i] = Σ dropout(P[i][c]) × V[c]
//
// over the keys c that query i sees: those that the schedule's mask shows, where Visible
// is true and Bias is not −∞. If there are none, Out[i] is 0. No sequence affects another,
// even if it holds NaN.
//
// Q, K, V and Out are all float or, where the float is BF16, all F16.
type SDPA struct {
	Q, Out Tensor // Capacity.Queries rows, of Heads and of ValueHeads
	K, V   Tensor // Capacity.Keys rows, each of KeyHeads heads, as large as those of Q and of Out
	Heads  Heads
	// ValueHeads has as many heads as Heads; if zero, it is the same.
	ValueHeads Heads
	// KeyHeads divides Heads.Count: query head h reads head h / (Heads.Count / KeyHeads)
	// of K and V. 0 is Heads.Count.
	KeyHeads int
	Schedule Schedule
	Scale    float32   // 0 is 1 / √Heads.Size
	Bias     Broadcast // optional, of Out's type
	Visible  Broadcast // optional, Bool
	// Dropout has a key for each row of Q. The draw for head h and key c is that of
	// column c in a row whose own draw is that of column h.
	Dropout Dropout
	Cache   Cache // given exactly when Capacity.CacheRows is; without Times
	// LogSums is optional, F32 [Heads.Count, Capacity.Queries]. It receives the natural
	// logarithm of each softmax's denominator, or −∞ for a query that sees nothing or is unused.
	LogSums Tensor
}

// SDPABackward computes the gradients of an SDPA from the Out and LogSums that it wrote.
type SDPABackward struct {
	SDPA
	DOut, DQ, DK, DV Tensor // of Out's type, shaped as Out, Q, K and V
	DBias            Tensor // optional, F32, shaped as Bias.Values; added to
}
