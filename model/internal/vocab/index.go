package vocab

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/internal/spread"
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

func keyOf(id string) key {
	switch {
	case len(id) > shortID:
		return hashedKey(id)
	case len(id) >= 4:
		return wordsKey(id)
	}
	return bytesKey(id)
}

func hashedKey(id string) key { return key{maphash.String(longSeed, id), 0xFF << 24} }

// wordsKey reads a short id's start, end and middle. They may overlap, which its length tells apart.
func wordsKey(id string) key {
	b, last := []byte(id), uint(len(id)-4)
	return key{uint64(binary.LittleEndian.Uint32(b)) | uint64(binary.LittleEndian.Uint32(b[last:]))<<32, binary.LittleEndian.Uint32(b[last/2:])>>8 | uint32(len(id))<<24}
}

// bytesKey does the same for an id that is shorter than a word.
func bytesKey(id string) key {
	if id == "" {
		return key{tail: 1} // which no slot has, not even a free one
	}
	return key{uint64(id[0]) | uint64(id[len(id)/2])<<8 | uint64(id[len(id)-1])<<16, uint32(len(id)) << 24}
}

// slotsFor is generous while the table stays within a core's cache, since an id that is not at home costs several that are.
func slotsFor(ids int) int { return max(2*ids, min(8*ids, 1<<15)) }

// newIndex indexes ids that are not empty, on all cores. If some repeat, it returns the least of those.
func newIndex(ids []string) (x index, repeated string) {
	const perSlot, perID = 4 * time.Nanosecond, 50 * time.Nanosecond
	x = index{ids, spill.OnHeap[slot](slotsFor(len(ids)))}
	spread.Ranges(len(x.slots), time.Duration(len(x.slots))*perSlot, func(first, end int) {
		for at := first; at < end; at++ {
			x.slots[at].item = -1
		}
	})
	var noting sync.Mutex
	spread.Ranges(len(ids), time.Duration(len(ids))*perID, func(first, end int) {
		for item := first; item < end; item++ {
			if !x.claim(int32(item)) {
				noting.Lock()
				repeated = min(cmp.Or(repeated, ids[item]), ids[item])
				noting.Unlock()
			}
		}
	})
	return x, repeated
}

// claim gives an item a slot, unless its id has one. Other cores may be doing the same, so it reads nothing of a slot but the item.
func (x *index) claim(item int32) bool {
	k := keyOf(x.ids[item])
	for at := x.home(k); ; at = (at + 1) % len(x.slots) {
		s := &x.slots[at]
		if atomic.CompareAndSwapInt32(&s.item, -1, item) {
			s.head, s.tail = k.head, k.tail
			return true
		}
		if x.ids[atomic.LoadInt32(&s.item)] == x.ids[item] {
			return false
		}
	}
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

func (x *index) find(id string) (item int32, known bool) {
	if x.slots == nil {
		return 0, false
	}
	k := keyOf(id)
	s := x.probe(id, k, x.home(k))
	return max(s.item, 0), s.item >= 0
}
