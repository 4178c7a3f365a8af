package kernels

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
