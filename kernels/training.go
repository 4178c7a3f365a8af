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
}

// trainingOperations are those of a Device for other losses and optimisers.
type trainingOperations interface{}
