package vocab

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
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

// slot is free if its tail is 0.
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
	x = index{ids, make([]slot, 2*len(ids))}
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

// findEach sets items[i] to the item of id(i), or to −1.
func (x *index) findEach(items []int32, id func(i int) string) {
	const together = 32
	var group [together]struct {
		key
		home  int
		taken bool
	}
	for first := 0; first < len(items); first += together {
		group := group[:min(together, len(items)-first)]
		for i := range group {
			group[i].key = keyOf(id(first + i))
			group[i].home = x.home(group[i].key)
		}
		for i := 0; i < len(group) && x.slots != nil; i++ { // nothing here depends on a read, so they all overlap
			group[i].taken = x.slots[group[i].home].tail != 0
		}
		for i := range group {
			if items[first+i] = -1; !group[i].taken {
				continue
			}
			if s := x.probe(id(first+i), group[i].key, group[i].home); s.tail != 0 {
				items[first+i] = s.item
			}
		}
	}
}

func (x *index) find(id string) (item int32, known bool) {
	if x.slots == nil {
		return 0, false
	}
	k := keyOf(id)
	s := x.probe(id, k, x.home(k))
	return s.item, s.tail != 0
}
