package kernels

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

// AffineNorm normalises each row of X and applies learned terms: y = norm(X) ∘ Weight + Bias.
// Out is dropout(y) or, with a Gate, what an STU layer projects, three times as wide as X:
//
//	dropout([u, X, u ∘ y]), where u = silu(Gate)
//
// At least one of Out and Quantized is needed.
type AffineNorm struct {
	Kind   NormKind // LayerNorm or RMSNorm
	Eps    float32
	Heads  Heads  // optional: which columns hold values; all heads share one norm
	X      Tensor // float [T, C]; without dropout it may be the middle third of Out, which saves writing that
	Weight Tensor // F32 [1, C]
	Bias   Tensor // optional, likewise
	Gate   Tensor // optional, shaped as X
	// Dropout draws by the columns of Out.
	Dropout Dropout
	Out     Tensor // float
	// Quantized receives what Quantize would make of Out, with Block1x128. With a Gate,
	// C must then be a multiple of 128.
	Quantized Quantized
	Live      Tensor
}

// OutCols is the width of Out.
func (n *AffineNorm) OutCols() int {
	if n.Gate.Present() {
		return 3 * n.X.Cols
	}
	return n.X.Cols
}

// AffineNormBackward computes the gradients of an AffineNorm, whose outputs it ignores.
type AffineNormBackward struct {
	AffineNorm
	DOut     Tensor
	Residual Tensor // optional: added to DX, which it may be
	DX       Tensor
	DGate    Tensor // given exactly when Gate is
	DWeight  Tensor // F32 [1, C], added to
	DBias    Tensor // likewise; given exactly when Bias is
}
