package kernels

// Search scores every item for each query, in F32:
//
//	score = Scale × query·item + Bias[item] + the query's boosts of the item + its term for the item
//
// Items are ordered by falling score, and by rising id where scores tie. An item is
// eligible unless First, the query's mask or its exclusions bar it, or its score is
// NaN. Only Queries and Items are required. Working memory is bounded whatever
// the number of queries, and a score's bits do not depend on the other queries.
type Search struct {
	Queries Tensor // float [U, D]
	Items   Tensor // float [V, D]
	First   int    // ids below it are not eligible
	// Query u excludes Excluded[ExcludedOffsets[u]:ExcludedOffsets[u+1]], which may
	// be in any order, repeat, and lie outside the table. Both or neither are given.
	ExcludedOffsets Tensor // I32 [1, U+1]
	Excluded        Tensor // I32 [1, any]
	Live            Tensor

	Scale float32 // 0 means 1
	Bias  Tensor  // F32 [1, V]

	// A mask has bit v%32 of word v/32 set where item v is eligible. Query u uses row
	// MaskOf[u], so queries can share one. A negative row means no mask, and a row
	// past the last leaves nothing eligible. Both or neither are given.
	Masks  Tensor // I32 [M, ⌈V/32⌉]
	MaskOf Tensor // I32 [1, U]

	// Query u adds Boosts[i] to its score of every item in row BoostMasks[i] of Masks, for each i from BoostOffsets[u]
	// up to BoostOffsets[u+1], in that order. A row that does not exist has no items. All three or none are given.
	BoostOffsets Tensor // I32 [1, U+1]
	BoostMasks   Tensor // I32 [1, any]
	Boosts       Tensor // F32, as long as BoostMasks

	// Query u adds Terms[i] to its score of item TermItems[i], for each i from
	// TermOffsets[u] up to TermOffsets[u+1]. Its items must be distinct, and may be in
	// any order and lie outside the table. A term makes no barred item eligible. The
	// lists are meant to be short, up to some thousands. All three or none are given.
	TermOffsets Tensor // I32 [1, U+1]
	TermItems   Tensor // I32 [1, any]
	Terms       Tensor // F32, as long as TermItems
}

// TopK finds each query's K best eligible items, for any K. Where there are fewer,
// the remaining IDs are −1 and their Scores −∞.
type TopK struct {
	Search
	IDs    Tensor // I32 [U, K]
	Scores Tensor // F32 [U, K]
	// ExcludedScores, if given, gets the score of each id that a live query excludes, without
	// a term, or −∞ where something else bars the item too. A caller can then rank those itself.
	ExcludedScores Tensor // F32, as long as Excluded
}

// Rank finds the place, from 1, of each query's target among the eligible items,
// or 0 if the target is not one of them.
type Rank struct {
	Search
	Targets Tensor // I32 [1, U]
	Ranks   Tensor // I32 [1, U]
}
