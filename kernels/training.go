package kernels

// SampleNegatives fills Out with ids drawn uniformly, with replacement, from
// First to First + Count − 1.
type SampleNegatives struct {
	Random       Random
	First, Count int
	Out          Tensor // I32 [T, R]
	Live         Tensor
}

// SampledSoftmax is the cross-entropy of each row's positive among its negatives,
// averaged over the live rows (0 if there are none). With unit(e) = e / max(‖e‖₂, 1e-6),
//
//	logit(j) = Queries[t]·unit(Table[j]) / Temperature
//
// A negative that equals its positive takes no part. Nor does one outside the
// table, and a row whose positive is outside adds nothing to the sum.
//
// The table's rows are read once, so the loss and the queries' gradient come together.
type SampledSoftmax struct {
	Queries     Tensor // float [T, D]
	Table       Tensor // float [V, D]
	Positives   Tensor // I32 [1, T]
	Negatives   Tensor // I32 [T, R]
	Temperature float32
	Live        Tensor

	Loss     Tensor // F32 [1, 1]
	DQueries Tensor // float [T, D]
	DScores  Tensor // F32 [T, 1+R]: the loss's gradient by each dot product, the positive's first
}

// SampledSoftmaxBackward adds the table's gradient to DTable, from the DScores
// that SampledSoftmax wrote. It ignores Loss and DQueries.
type SampledSoftmaxBackward struct {
	SampledSoftmax
	DTable Tensor // F32 [V, D]
}

// AdamW takes one step, with decoupled weight decay, and zeroes Grads.
type AdamW struct {
	Weights, Grads, Mean, Variance Tensor // F32 [1, n]
	Working                        Tensor // optional, float [1, n]: receives the new weights
	// Step is F32 [1, 3]: the rate, 1 − Beta1ᵗ and 1 − Beta2ᵗ, for step t from 1.
	Step                           Tensor
	Beta1, Beta2, Eps, WeightDecay float32
	Live                           Tensor // of the one row: with 0, nothing changes
}

// CrossEntropy is the loss of each row's target among all columns, with
//
//	logit(j) = Scores[t, j] / Temperature + Offsets[j]
//
// An offset of −∞ hides a column, which must then be no row's target. A row whose
// target is outside the columns adds nothing, and its gradient is zero.
type CrossEntropy struct {
	Scores      Tensor // F32 [T, N]
	Offsets     Tensor // F32 [1, N]
	Targets     Tensor // I32 [1, T]
	Temperature float32
	Live        Tensor
	Total       Tensor // I32 [1, 1]: divides the sum over the rows, which may be part of a batch; below 1 it counts as 1

	Loss    Tensor // F32 [1, 1]: added to
	DScores Tensor // float [T, N]
}

// Zero clears X, which is F32 or I32.
type Zero struct {
	X    Tensor
	Live Tensor
}

// Scale multiplies X, which is F32, by a positive number.
type Scale struct {
	X      Tensor
	Factor float32
	Live   Tensor
}

// ClipGradients measures the L2 norm of Dense and Sparse together, and scales both down to
// MaxNorm if it is larger. If the sum of squares is not finite in F32, it zeroes both.
// The norm's bits depend neither on timing nor, on a GPU, on the order of the sparse rows.
type ClipGradients struct {
	Dense   Tensor     // F32 [1, n]
	Sparse  SparseRows // optional
	MaxNorm float32    // 0 is no limit

	Norm   Tensor // F32 [1, 1]: before scaling, or +∞
	Finite Tensor // I32 [1, 1]: 1 or 0, to be the Live of an AdamW
}

// trainingOperations are those of a Device for other losses and optimisers.
type trainingOperations interface {
	CrossEntropy(CrossEntropy) error
	Zero(Zero) error
	Scale(Scale) error
	ClipGradients(ClipGradients) error
	DrawRows(DrawRows) error
	ClaimRows(ClaimRows) error
	GatherRows(GatherRows) error
	AddRows(AddRows) error
	RowAdagrad(RowAdagrad) error
}
