package kernels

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

// SiLUBackward computes DPre = DOut ∘ silu′(Pre). All are float, of one shape.
type SiLUBackward struct {
	Pre, DOut Tensor
	DPre      Tensor // may be DOut itself
	Live      Tensor
}
