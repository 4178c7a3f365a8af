package vocab

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// index finds items by id. A request looks up each of its events, which with a Go map takes
// longer than a GPU needs for them. This table holds a short id in its slot, so a look-up is one read,
// and a list's reads can wait for memory together.
type index struct {
	ids   []string
	slots []slot // at most half full; a key is in the first free one from its home on
}

// key is an id of up to shortID bytes itself, or the hash of a longer one.
type key struct {
	head uint64
	tail uint32 // its top byte is the length, or all ones for a hash
}

// slot is free if its tail is 0, and then its item is −1.
type slot struct {
	head uint64
	tail uint32
	item int32
}

const shortID = 11

// Seeds differ from run to run, so that no log can be made of ids that collide.
var (
	longSeed           = maphash.MakeSeed()
	headSeed, tailSeed = rand.Uint64(), rand.Uint64()
)

// keyOf reads a short id in pieces that may overlap, which its length tells apart.
func keyOf(id string) key {
	var head uint64
	var tail uint32
	n, order := len(id), binary.LittleEndian
	switch {
	case n > shortID:
		return key{maphash.String(longSeed, id), 0xFF << 24}
	case n >= 8:
		head, tail = order.Uint64([]byte(id[:8])), order.Uint32([]byte(id[n-4:]))>>8
	case n >= 4:
		head = uint64(order.Uint32([]byte(id[:4]))) | uint64(order.Uint32([]byte(id[n-4:])))<<32
	case n > 0:
		head = uint64(id[0]) | uint64(id[n/2])<<8 | uint64(id[n-1])<<16
	}
	return key{head, tail | uint32(n)<<24}
}

// newIndex indexes ids that are not empty. If one repeats, it returns that one.
func newIndex(ids []string) (x index, repeated string) {
	x = index{ids, slices.Repeat([]slot{{item: -1}}, 2*len(ids))}
	for item, id := range ids {
		k := keyOf(id)
		s := x.probe(id, k, x.home(k))
		if s.tail != 0 {
			return index{}, id
		}
		*s = slot{k.head, k.tail, int32(item)}
	}
	return x, ""
}

func (x *index) home(k key) int {
	const odd = 0x9E3779B97F4A7C15 // spreads ids that differ in few bits
	high, low := bits.Mul64(k.head^headSeed, uint64(k.tail)^tailSeed)
	home, _ := bits.Mul64((high^low)*odd, uint64(len(x.slots)))
	return int(home)
}

// probe returns the slot of an id, or the free one where it belongs.
func (x *index) probe(id string, k key, home int) *slot {
	for at := home; ; at++ {
		if at == len(x.slots) {
			at = 0
		}
		if s := &x.slots[at]; s.tail == 0 || s.head == k.head && s.tail == k.tail && (len(id) <= shortID || x.ids[s.item] == id) {
			return s
		}
	}
}

// findEach sets items[i] to the item of id(i), or to −1, and reports whether it found all.
func (x *index) findEach(items []int32, id func(i int) string) bool {
	if len(x.slots) == 0 {
		x = &index{slots: []slot{{item: -1}}}
	}
	const together = 32
	var group [together]struct {
		key
		home int
	}
	var signs int32
	for first := 0; first < len(items); first += together {
		group := group[:min(together, len(items)-first)]
		for i := range group {
			k := keyOf(id(first + i))
			group[i].key, group[i].home = k, x.home(k)
		}
		// Most ids are short and at home. Nothing here branches on a read, so they all overlap.
		var others uint32
		for i := range group {
			s, k := &x.slots[group[i].home], group[i].key
			differs := s.head ^ k.head | uint64(s.tail^k.tail|k.tail>>31)
			items[first+i], others, signs = s.item, others|uint32((differs|-differs)>>63)<<i, signs|s.item
		}
		for ; others != 0; others &= others - 1 {
			i := bits.TrailingZeros32(others)
			items[first+i] = x.probe(id(first+i), group[i].key, group[i].home).item
			signs |= items[first+i]
		}
	}
	return signs >= 0
}

func (x *index) find(id string) (item int32, known bool) {
	if x.slots == nil {
		return 0, false
	}
	k := keyOf(id)
	s := x.probe(id, k, x.home(k))
	return max(s.item, 0), s.item >= 0
}
