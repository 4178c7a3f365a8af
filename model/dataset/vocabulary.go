package dataset

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/transducer/transducer/internal/spill"
)

// vocabulary numbers texts for all cores at once. The numbers depend on which core came first and have gaps, and a part that was
// read again may have left texts that no event has: only [vocabulary.sorted] gives numbers that a Log may show.
type vocabulary struct {
	seed   maphash.Seed
	mixers [2]uint64
	tables [shardCount]atomic.Pointer[[]slot] // the shards' slots, for those who have no lock
	shards [shardCount]shard
	count  atomic.Int32

	// The shards' tables of one size lie together, so that they can have huge pages: otherwise most lookups would also miss the TLB.
	slabMutex sync.Mutex
	slabs     map[int][]slot // what is left of each, by the size of its tables
	space     *spill.Space   // whose memory the tables share
}

const (
	shardBits  = 6
	shardCount = 1 << shardBits
)

// shard is a table of the texts whose hashes start alike.
type shard struct {
	sync.Mutex
	slots  []slot // open addressing, at most half full
	filled int
	long   []byte // the texts that do not fit in a slot
	// A large shard takes numbers many at a time, or all cores would wait for the one count.
	given, taken int32
}

// slot holds a short text itself, so that finding it waits for memory only once.
type slot struct {
	head   uint64 // a short text's first bytes; or a long one's start, and in the low lengthBits its length
	tail   uint32 // a short text's last bytes, and in the top byte its length; or a long one's hash, with isLong
	number int32  // from 1; 0 in a free slot. It is stored last, atomically, and the slot then never changes.
}

const (
	shortBytes = 11
	lengthBits = 16
	isLong     = 1 << 31
)

func newVocabulary(space *spill.Space) *vocabulary {
	v := &vocabulary{seed: maphash.MakeSeed(), mixers: [2]uint64{rand.Uint64(), rand.Uint64()}, slabs: map[int][]slot{}, space: space}
	for shard := range v.shards {
		v.grow(shard)
	}
	return v
}

func (v *vocabulary) len() int { return int(v.count.Load()) }

// keyOf returns a text's slot, without a number. It appends a long text to long.
func (v *vocabulary) keyOf(text []byte, long *[]byte) slot {
	n := len(text)
	if n > shortBytes {
		start := len(*long)
		*long = append(*long, text...)
		return slot{head: uint64(start)<<lengthBits | uint64(n), tail: uint32(maphash.Bytes(v.seed, text)) | isLong}
	}
	var head uint64
	var tail uint32
	switch { // loads that overlap need no loop
	case n >= 8:
		head, tail = binary.LittleEndian.Uint64(text), uint32(uint64(binary.LittleEndian.Uint32(text[n-4:]))>>(8*(12-n)&63))
	case n >= 4:
		head = uint64(binary.LittleEndian.Uint32(text)) | uint64(binary.LittleEndian.Uint32(text[n-4:]))<<(8*(n-4)&63)
	case n > 0:
		head = uint64(text[0]) | uint64(text[n/2])<<(8*(n/2)) | uint64(text[n-1])<<(8*(n-1))
	}
	return slot{head: head, tail: tail | uint32(n)<<24}
}

func (s slot) longText(long []byte) []byte { return long[s.head>>lengthBits:][:uint16(s.head)] }

func (s slot) appendText(text, long []byte) []byte {
	if s.tail >= isLong {
		return append(text, s.longText(long)...)
	}
	end := len(text) + int(s.tail>>24)
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(text, s.head), s.tail)[:end]
}

func (v *vocabulary) hash(key slot) uint32 {
	if key.tail >= isLong {
		key.head = 0
	}
	high, low := bits.Mul64(key.head^v.mixers[0], uint64(key.tail)^v.mixers[1])
	return uint32((high ^ low) * 0x9e3779b97f4a7c15 >> 32)
}

func shardOf(hash uint32) uint32 { return hash >> (32 - shardBits) }

// slotOf returns the slot that holds a key, or the free one where it belongs.
func (s *shard) slotOf(key slot, hash uint32, long []byte) *slot {
	for i, mask := int(hash), len(s.slots)-1; ; i++ {
		at := &s.slots[i&mask]
		if at.number == 0 || at.tail == key.tail && (key.tail < isLong && at.head == key.head || key.tail >= isLong && bytes.Equal(at.longText(s.long), key.longText(long))) {
			return at
		}
	}
}

// insert gives a key a new number, from 1, in its free slot. The shard is locked.
func (v *vocabulary) insert(shard int, free *slot, key slot, long []byte) int32 {
	s := &v.shards[shard]
	if key.tail >= isLong {
		text := key.longText(long)
		key.head, s.long = uint64(len(s.long))<<lengthBits|uint64(len(text)), append(s.long, text...)
	}
	if s.given == s.taken {
		some := int32(1 + s.filled>>6)
		s.taken = v.count.Add(some)
		s.given = s.taken - some
	}
	s.given++
	number := s.given
	free.head, free.tail = key.head, key.tail
	atomic.StoreInt32(&free.number, number)
	if s.filled++; 2*s.filled > len(s.slots) {
		v.grow(shard)
	}
	return number
}

func (v *vocabulary) newTable(size int) []slot {
	v.slabMutex.Lock()
	defer v.slabMutex.Unlock()
	slab := v.slabs[size]
	if slab == nil {
		slab = spill.OnHeap[slot](shardCount * size)
		v.space.Cede(len(slab) * int(unsafe.Sizeof(slot{})))
	}
	if v.slabs[size] = slab[size:]; len(slab) == size {
		delete(v.slabs, size)
	}
	return slab[:size:size]
}

func (v *vocabulary) grow(shard int) {
	s := &v.shards[shard]
	old := s.slots
	s.slots = v.newTable(max(2*len(old), 4))
	for _, held := range old {
		if held.number == 0 {
			continue
		}
		i, mask := int(v.hash(held)), len(s.slots)-1
		for s.slots[i&mask].number != 0 {
			i++
		}
		s.slots[i&mask] = held
	}
	v.tables[shard].Store(new(s.slots))
}

// find, like number and texts, is for a vocabulary that no other goroutine is using.
func (v *vocabulary) find(text []byte) (number int32, known bool) {
	var long []byte
	key := v.keyOf(text, &long)
	hash := v.hash(key)
	number = v.shards[shardOf(hash)].slotOf(key, hash, long).number
	return number - 1, number > 0
}

// number gives a new text a new number.
func (v *vocabulary) number(text []byte) int32 {
	var long []byte
	key := v.keyOf(text, &long)
	hash := v.hash(key)
	at := v.shards[shardOf(hash)].slotOf(key, hash, long)
	if at.number > 0 {
		return at.number - 1
	}
	return v.insert(int(shardOf(hash)), at, key, long) - 1
}

// texts returns the text of each number.
func (v *vocabulary) texts(cores cores) []string {
	texts := make([]string, v.len())
	cores.share(shardCount, func(_, first, end int) {
		var text []byte
		for i := first; i < end; i++ {
			s := &v.shards[i]
			var all strings.Builder
			all.Grow(len(s.long) + shortBytes*s.filled)
			for _, held := range s.slots {
				if held.number > 0 {
					text = held.appendText(text[:0], s.long)
					all.Write(text)
					texts[held.number-1] = all.String()[all.Len()-len(text):]
				}
			}
		}
	})
	return texts
}

// text searches for a number's text, for a message. Other goroutines may be adding texts.
func (v *vocabulary) text(number int32) (text []byte) {
	for i := range v.shards {
		s := &v.shards[i]
		s.Lock()
		for _, held := range s.slots {
			if held.number == number+1 {
				text = held.appendText(nil, s.long)
			}
		}
		s.Unlock()
	}
	return text
}
