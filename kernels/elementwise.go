package kernels

// ColumnSum adds the rows of X to Sum: the gradient of a bias.
type ColumnSum struct {
	X    Tensor // float [T, N]
	Sum  Tensor // F32 [1, N]
	Live Tensor
}

// Copy copies From to To, which have one shape and are each float or F32.
type Copy struct {
	From, To Tensor
	Live     Tensor
}

// Add computes Out = A + B. All are float, of one shape; Out may be A or B.
type Add struct {
	A, B, Out Tensor
	Live      Tensor
}
