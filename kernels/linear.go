package kernels

// Layout says which operands of a product are stored transposed.
type Layout uint8

// The three products of a linear layer with weights W[out, in].
const (
	NT Layout = iota // C[M,N] = A[M,K]·B[N,K]ᵀ: the forward pass, X·Wᵀ
	NN               // C[M,N] = A[M,K]·B[K,N]: the input's gradient, dY·W
	TN               // C[M,N] += A[K,M]ᵀ·B[K,N]: the weights' gradient, dYᵀ·X
)

// Epilogue turns a product P into C = act(P + Bias) + Residual, in F32 with one
// rounding at the end. Every part is optional. It needs a float C.
type Epilogue struct {
	Bias     Tensor // F32 [1, N]
	SiLU     bool
	Pre      Tensor // output, float [M, N]: P + Bias, for SiLUBackward; needs SiLU
	Residual Tensor // float [M, N]; may be C itself
}

// MatMul multiplies two float matrices with F32 sums. With NT and NN, C is float
// or F32 and is overwritten. With TN, C is F32, is added to, and there is no Epilogue.
type MatMul struct {
	Layout  Layout
	A, B, C Tensor
	Epilogue
	Live Tensor // rows of A: M with NT and NN, K with TN
}
