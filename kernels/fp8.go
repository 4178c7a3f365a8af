package kernels

import "github.com/transducer/transducer/internal/number"

// Block is the shape of the group of values that share one scale. Blocks at the
// edges are partial.
type Block struct {
	Rows int
	Cols int // 0 is the whole row
}

// The supported blocks.
var (
	BlockRow     = Block{Rows: 1}
	Block1x128   = Block{Rows: 1, Cols: 128}
	Block128x128 = Block{Rows: 128, Cols: 128}
	Block256x256 = Block{Rows: 256, Cols: 256}
)

// Grid is the shape of the scales of a rows × cols matrix.
func (b Block) Grid(rows, cols int) (scaleRows, scaleCols int) {
	scaleRows, scaleCols = number.CeilDiv(rows, b.Rows), 1
	if b.Cols > 0 {
		scaleCols = number.CeilDiv(cols, b.Cols)
	}
	return scaleRows, scaleCols
}

// Quantized is an FP8 matrix: each value is its code times its block's scale.
type Quantized struct {
	Codes  Tensor // E4M3
	Scales Tensor // F32, of shape Block.Grid
	Block  Block
}

// Present reports whether q was given.
func (q Quantized) Present() bool { return q.Codes.Present() }

// Quantize converts X to FP8. With amax a block's largest magnitude, lowered to
// Bound if there is one, scale = max(amax, 1e-4) / 448 and code = value × (1 / scale),
// all in F32, rounded to nearest even and saturated at ±448. Dead rows count as zeros.
// At least one output is needed.
type Quantize struct {
	X   Tensor    // float or F32 [R, C]
	Out Quantized // [R, C], with any supported block
	// Transposed holds Xᵀ, [C, R], with Block1x128 or Block128x128 in its own
	// orientation. Its dead columns are zero up to the next multiple of 128.
	Transposed Quantized
	Bound      float32 // on amax; 0 is none
	Live       Tensor
}

// MatMulFP8 computes C[M,N] = A[M,K]·B[N,K]ᵀ, moving the sum to F32 at least at
// every block of K. The blocks of A and B may be
//
//	Block1x128   and Block128x128
//	Block128x128 and Block128x128
//	Block256x256 and Block256x256
//	BlockRow     and BlockRow
//
// and C is float. With Accumulate, the form of a weight gradient, both blocks are
// Block1x128, C is F32 and is added to, and there is no Epilogue.
type MatMulFP8 struct {
	A, B       Quantized
	C          Tensor
	Accumulate bool
	Epilogue
	// Live counts M or, with Accumulate, K. The dead columns must then be zero
	// up to the next multiple of 128, as Quantize leaves them.
	Live Tensor
}
