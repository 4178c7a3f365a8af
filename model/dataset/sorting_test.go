package dataset

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
)

// The texts differ in an odd number of their heads' bytes, in an even number, only past the heads, and in their lengths.
func TestKeysAreSortedAsTheirTexts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, pattern := range []string{"u???", "?-?-?-?", "the same????", "abcdef?-???", "????????????"} {
		var texts []string
		for range 20_000 {
			text := []byte(pattern)
			for i := range text {
				if text[i] == '?' {
					text[i] = byte(random.IntN(52) * 5)
				}
			}
			texts = append(texts, string(text), string(text[:len(text)-random.IntN(3)]))
		}
		slices.Sort(texts)
		texts = slices.Compact(texts)
		for _, c := range []cores{1, 3} {
			keys := make([]sortKey, len(texts))
			for i, number := range random.Perm(len(texts)) {
				var head [8]byte
				copy(head[:], texts[number])
				keys[i] = sortKey{binary.BigEndian.Uint64(head[:]), number}
			}
			sortOn(c, keys, texts)
			for i, key := range keys {
				if key.number != i {
					t.Fatalf("%s on %d cores: place %d has %q, want %q", pattern, c, i, texts[key.number], texts[i])
				}
			}
		}
	}
}
