package kernels

// blockOperations are those of a Device that only some architectures' blocks need.
type blockOperations interface {
	Activate(Activate) error
	ActivateBackward(ActivateBackward) error
	AffineNorm(AffineNorm) error
	AffineNormBackward(AffineNormBackward) error
	Rotate(Rotate) error
	TaskLoss(TaskLoss) error
}

// Activation is a function of one value.
type Activation uint8

// The activations.
const (
	Identity Activation = iota
	ReLU
	SiLU
)

// Activate computes Out = dropout(Function(X) ∘ Gate) + Residual. Tensors are float and of one shape.
type Activate struct {
	Function       Activation
	X              Tensor
	Gate, Residual Tensor // optional
	Dropout        Dropout
	Out            Tensor
	Live           Tensor
}

// ActivateBackward computes the gradients of an Activate, whose Residual and Out it ignores.
type ActivateBackward struct {
	Activate
	DOut, DX Tensor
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

// Rotate applies rotary positions. In each head, columns 2i and 2i + 1 are turned as a point by the
// angle position × Base^(−2i / Heads.Size). The last column of a head of odd size stays as it is.
type Rotate struct {
	X, Out    Tensor // float [T, Heads.Cols()]
	Heads     Heads  // with an even Stride, and a Size of at most MaxHeadSize
	Positions Tensor // I32 [1, T]
	Base      float32
	Inverse   bool // turn the other way, which is the backward pass
	Live      Tensor
}

// MaxTasks is the most columns of a TaskLoss.
const MaxTasks = 64

// TaskLoss is the loss of a ranker: the sum of those of every row and task that has a label,
// divided by the number of live rows (0 if there are none). With z = Outputs + Offsets and the label y,
//
//	log(1 + eᶻ) − y × z for a binary task, and (z − y)² / 2 for a regression.
type TaskLoss struct {
	Outputs     Tensor // F32 [T, K]; ignored where there is no label
	Offsets     Tensor // F32 [1, K]
	Labels      Tensor // F32 [1, T × K], row after row; NaN is no label
	Regressions uint64 // bit k is set if task k is one
	Live        Tensor

	Loss     Tensor // F32 [1, 1]
	DOutputs Tensor // float [T, K]
}
