package kernels

// Lookup picks one row of a table for each token. An id outside the table reads
// as zeros and gets no gradient.
type Lookup struct {
	Table Tensor // float [V, D]
	IDs   Tensor // I32 [1, T]
}

// Embed computes Out = dropout(Scale × Items + Positions).
type Embed struct {
	Items     Lookup
	Scale     float32
	Positions Lookup // optional
	Dropout   Dropout
	Out       Tensor // float [T, D]
	Live      Tensor
}

// EmbedBackward adds the gradients of an Embed, whose Out it ignores, to the
// rows that were read.
type EmbedBackward struct {
	Embed
	DOut       Tensor
	DItems     Tensor // F32, shaped as its table
	DPositions Tensor // likewise; given exactly when Positions is
}
