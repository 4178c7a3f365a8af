package kernels

// Random names a source of random numbers. A draw depends on the row's key, the
// stream and the column, and is the same on every device.
type Random struct {
	Keys   Tensor // I64 [1, T]: one key a row, new at every step
	Stream uint32 // tells apart the uses of one key, such as layers
}

// Dropout zeroes each element with probability Rate, and divides the others by
// 1 − Rate. The zero Dropout does nothing.
type Dropout struct {
	Rate float32 // in [0, 1)
	Random
}

// NormKind selects how a row is normalised.
type NormKind uint8

// The kinds of norm.
const (
	LayerNorm NormKind = iota // (x − mean) / √(biased variance + Eps)
	UnitNorm                  // x / max(‖x‖₂, Eps)
	RMSNorm                   // x / √(mean of x² + Eps)
)

// MaxRowWidth is the most columns in a row that is normalised or scored.
const MaxRowWidth = 4096

// Norm computes Out = dropout(Gate ∘ norm(X)) row by row. Tensors are float and
// of one shape. At least one of Out and Quantized is needed.
type Norm struct {
	Kind    NormKind // LayerNorm or UnitNorm
	Eps     float32
	Heads   Heads // optional: which columns hold values; all heads share one norm
	X       Tensor
	Gate    Tensor // optional
	Dropout Dropout
	Out     Tensor // may be X itself
	// Quantized receives what Quantize would make of Out, with Block1x128 or BlockRow.
	Quantized Quantized
	Live      Tensor
}

// NormBackward computes the gradients of a Norm, whose outputs it ignores.
type NormBackward struct {
	Norm
	DOut     Tensor
	Residual Tensor // optional: added to DX, which it may be
	DX       Tensor
	DGate    Tensor // given exactly when Gate is
}
