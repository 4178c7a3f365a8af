package kernels

// Bags lists weighted rows of a table for each of V items. Those of item i lie from Offsets[i] up to
// Offsets[i+1]. An item outside the V, or with offsets that are no stretch of the list, has an empty bag.
type Bags struct {
	Offsets  Tensor // I32 [1, V+1]
	Features Tensor // I32 [1, N]: one outside the table adds nothing
	Weights  Tensor // F32 [1, N]
}

// EmbedBags adds to each item's own row the rows of its features:
//
//	Out[r] = Own[r] + Σ Weights[j] × Table[Features[j]], over the bag of Items[r]
//
// Dropout leaves out whole terms, and does not scale the others. An item keeps its own row if its bag is empty, and its
// bag's first feature always. Its draws are those of a [Random] with the one Key and the item as the stream: column 0
// for its own row, and column j for feature j of its bag. So they do not depend on the row that the item has.
type EmbedBags struct {
	Own   Tensor // float [R, D]
	Items Tensor // I32 [1, R]; if absent, row r is item r
	Bags  Bags
	Table Tensor // float [F, D]

	OwnDropout, FeatureDropout float32 // in [0, 1)
	Key                        Tensor  // I64 [1, 1]; needed if either is not 0

	Out  Tensor // float [R, D]
	Live Tensor
}

// EmbedBagsBackward adds the gradients of an EmbedBags, whose Out it ignores.
type EmbedBagsBackward struct {
	EmbedBags
	DOut   Tensor // F32 [R, D]
	DOwn   Tensor // F32 [R, D]
	DTable Tensor // F32 [F, D]
}
