//go:build !noasm

package blend

// onceTerms is plainOnceTerms, in the same order of operations, with four units in an instruction.
//
//go:noescape
func onceTerms(terms []float32, items []onceItem, w *onceWeights, user *layer)
