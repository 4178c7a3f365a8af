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
