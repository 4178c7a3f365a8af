package rules

import (
	"math/bits"
	"time"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spread"
)

// Set has bit i%32 of word i/32 set if it holds item i. The bits past the last item are clear.
type Set []uint32

// Has reports whether the set holds an item.
func (s Set) Has(item int32) bool { return s[item/32]>>(item%32)&1 != 0 }

// Len counts the items.
func (s Set) Len() (count int) {
	for _, word := range s {
		count += bits.OnesCount32(word)
	}
	return count
}

// Items lists them, rising. The list is not nil.
func (s Set) Items() []int32 {
	items := make([]int32, 0, s.Len())
	for at, word := range s {
		for ; word != 0; word &= word - 1 {
			items = append(items, int32(32*at+bits.TrailingZeros32(word)))
		}
	}
	return items
}

// And returns the items of both sets.
func (s Set) And(other Set) Set { return s.combine(other, func(a, b uint32) uint32 { return a & b }) }

func (s Set) or(other Set) Set { return s.combine(other, func(a, b uint32) uint32 { return a | b }) }

func (s Set) combine(other Set, join func(a, b uint32) uint32) Set {
	joined := make(Set, len(s))
	for at := range joined {
		joined[at] = join(s[at], other[at])
	}
	return joined
}

// not returns the others of so many items.
func (s Set) not(items int) Set {
	others := s.combine(s, func(a, _ uint32) uint32 { return ^a })
	if items%32 != 0 {
		others[len(others)-1] &= 1<<(items%32) - 1
	}
	return others
}

// expand returns the items whose class passes.
func expand(classOf []int32, passes []bool) Set {
	s := make(Set, number.CeilDiv(len(classOf), 32))
	spread.Ranges(len(s), time.Duration(len(classOf)), func(first, end int) {
		for at := first; at < end; at++ {
			var word uint32
			for i, class := range classOf[32*at : min(32*at+32, len(classOf))] {
				var bit uint32
				if passes[class] {
					bit = 1
				}
				word |= bit << (i % 32)
			}
			s[at] = word
		}
	})
	return s
}
