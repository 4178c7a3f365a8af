//go:build !amd64 || noasm

package blend

func onceTerms(terms []float32, items []onceItem, w *onceWeights, user *layer) {
	plainOnceTerms(terms, items, w, user)
}
