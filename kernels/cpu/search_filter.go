package cpu

import (
	"math"
	"math/bits"
	"slices"
)

var (
	notEligible  = float32(math.NaN())
	noneEligible = [64]float32(slices.Repeat([]float32{notEligible}, 64))
)

// filter holds the exclusions and masks that bar items from the queries of a search.
type filter struct {
	excluded idLists
	masks    view[int32]
	maskOf   []int32
}

// mask is a query's mask, if it has one. A row that does not exist has no words.
func (f *filter) mask(query int) (words []int32, masked bool) {
	if f.maskOf == nil || f.maskOf[query] < 0 {
		return nil, false
	}
	return f.words(f.maskOf[query]), true
}

func (f *filter) words(row int32) []int32 {
	if row < 0 || int(row) >= f.masks.rows || !f.masks.present() {
		return nil
	}
	return f.masks.row(int(row))
}

// allows reports whether a query's mask, if any, has an item.
func (f *filter) allows(query, item int) bool {
	words, masked := f.mask(query)
	return !masked || item/32 < len(words) && words[item/32]>>(item%32)&1 != 0
}

// mark sets the bits of the items, from firstItem on, that are barred from a query.
func (f *filter) mark(barred bitmap, query, firstItem int) {
	clear(barred)
	if mask, masked := f.mask(query); masked {
		word := func(i int) uint64 {
			if i >= len(mask) {
				return 0
			}
			return uint64(uint32(mask[i]))
		}
		for i, shift := 0, firstItem%32; i < len(barred); i++ {
			at := firstItem/32 + 2*i
			barred[i] = ^((word(at)|word(at+1)<<32)>>shift | word(at+2)<<(64-shift))
		}
	}
	for _, id := range f.excluded.of(query) {
		if at := int(id) - firstItem; at >= 0 && at < 64*len(barred) {
			barred[at/64] |= 1 << (at % 64)
		}
	}
}

func (f *filter) bars(query, item int) bool {
	var barred [1]uint64
	f.mark(barred[:], query, item)
	return barred[0]&1 != 0
}

// bitmap has a bit set for each barred item of a run.
type bitmap []uint64

func (b bitmap) full() bool {
	return !slices.ContainsFunc(b, func(word uint64) bool { return word != math.MaxUint64 })
}

// strike makes the barred scores NaN. It visits the barred or the others, whichever are fewer.
func (b bitmap) strike(scores []float32) {
	for i, word := range b {
		run := (*[64]float32)(scores[64*i:])
		if bits.OnesCount64(word) <= 32 {
			for ; word != 0; word &= word - 1 {
				run[bits.TrailingZeros64(word)] = notEligible
			}
			continue
		}
		before := *run
		*run = noneEligible
		for word = ^word; word != 0; word &= word - 1 {
			kept := bits.TrailingZeros64(word)
			run[kept] = before[kept]
		}
	}
}
