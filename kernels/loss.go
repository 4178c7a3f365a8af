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
	// Factors is optional, and empty. It may take rows from FirstFactored, I32 [1, 1], on. They
	// must be zero in DTable, and nothing else may add to them while it holds them.
	Factors       Factors
	FirstFactored Tensor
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

// MaxTasks is the most columns of a TaskLoss.
const MaxTasks = 64

// TaskLoss is the loss of a ranker: the sum of those of every row and task that has a label,
// divided by the number of live rows (0 if there are none). With z = Outputs + Offsets and the label y,
//
//	log(1 + eᶻ) − y × z for a binary task, and (z − y)² / 2 for a regression.
type TaskLoss struct {
	Outputs     Tensor // F32 [T, K]; ignored where there is no label
	Offsets     Tensor // F32 [1, K] for all rows, or [1, T × K] as the labels are
	Labels      Tensor // F32 [1, T × K], row after row; NaN is no label
	Regressions uint64 // bit k is set if task k is one
	Live        Tensor

	Loss     Tensor // F32 [1, 1]
	DOutputs Tensor // float [T, K]
}
