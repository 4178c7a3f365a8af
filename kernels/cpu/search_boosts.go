package cpu

import "math/bits"

// boosts are what the queries of a search add to their scores of all the items in a mask. Its ids are rows of the masks.
type boosts struct {
	idLists
	values []float32
}

// add adds a query's boosts to its scores of the items from firstItem on.
func (b *boosts) add(scores []float32, masks *filter, query, firstItem int) {
	first, end := b.span(query)
	for i := first; i < end; i++ {
		words := masks.words(b.ids[i])
		for at := firstItem / 32; at < len(words) && 32*at < firstItem+len(scores); at++ {
			for word := uint32(words[at]); word != 0; word &= word - 1 {
				if place := 32*at + bits.TrailingZeros32(word) - firstItem; uint(place) < uint(len(scores)) {
					scores[place] += b.values[i]
				}
			}
		}
	}
}
