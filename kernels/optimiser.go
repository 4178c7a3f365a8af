package kernels

// AdamW takes one step, with decoupled weight decay, and zeroes Grads.
type AdamW struct {
	Weights, Grads, Mean, Variance Tensor // F32 [1, n]
	Working                        Tensor // optional, float [1, n]: receives the new weights
	// Step is F32 [1, 3]: the rate, 1 − Beta1ᵗ and 1 − Beta2ᵗ, for step t from 1.
	Step                           Tensor
	Beta1, Beta2, Eps, WeightDecay float32
	Live                           Tensor // of the one row: with 0, nothing changes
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
