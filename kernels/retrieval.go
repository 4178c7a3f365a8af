package kernels

// Search scores items for each query by dot product. Items are ordered by falling
// score, and by rising id where scores tie. Working memory is bounded whatever
// the number of queries.
type Search struct {
	Queries Tensor // float [U, D]
	Items   Tensor // float [V, D]
	First   int    // ids below it are not eligible
	// Query u excludes Excluded[ExcludedOffsets[u]:ExcludedOffsets[u+1]], which may
	// be in any order, repeat, and lie outside the table. Both or neither are given.
	ExcludedOffsets Tensor // I32 [1, U+1]
	Excluded        Tensor // I32 [1, any]
	Live            Tensor
}

// TopK finds each query's K best eligible items, for any K. Where there are fewer,
// the remaining IDs are −1 and their Scores −∞. An item whose score is NaN is not eligible.
type TopK struct {
	Search
	IDs    Tensor // I32 [U, K]
	Scores Tensor // F32 [U, K]
}

// Rank finds the place, from 1, of each query's target among the eligible items,
// or 0 if the target is not one of them.
type Rank struct {
	Search
	Targets Tensor // I32 [1, U]
	Ranks   Tensor // I32 [1, U]
}
