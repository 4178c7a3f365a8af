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
)

// vocabulary numbers texts for all cores at once. The numbers depend on which core came first, and a part that was
// read again may have left texts that no event has: only [vocabulary.sorted] gives numbers that a Log may show.
type vocabulary struct {
	seed   maphash.Seed
	mixers [2]uint64
	shards [shardCount]shard
	count  atomic.Int32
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
}

// slot holds a short text itself, so that finding it waits for memory only once.
type slot struct {
	head   uint64 // a short text's first bytes; or a long one's start, and in the low lengthBits its length
	tail   uint32 // a short text's last bytes, and in the top byte its length; or a long one's hash, with isLong
	number int32  // from 1; 0 in a free slot
}

const (
	shortBytes = 11
	lengthBits = 16
	isLong     = 1 << 31
)

func newVocabulary() *vocabulary {
	return &vocabulary{seed: maphash.MakeSeed(), mixers: [2]uint64{rand.Uint64(), rand.Uint64()}}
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
	if s.slots == nil {
		s.slots = make([]slot, 4)
	}
	for i, mask := int(hash), len(s.slots)-1; ; i++ {
		at := &s.slots[i&mask]
		if at.number == 0 || at.tail == key.tail && (key.tail < isLong && at.head == key.head || key.tail >= isLong && bytes.Equal(at.longText(s.long), key.longText(long))) {
			return at
		}
	}
}

// insert gives a key the next number, from 1, in its free slot. The shard is locked.
func (v *vocabulary) insert(s *shard, free *slot, key slot, long []byte) int32 {
	if key.tail >= isLong {
		text := key.longText(long)
		key.head, s.long = uint64(len(s.long))<<lengthBits|uint64(len(text)), append(s.long, text...)
	}
	key.number = v.count.Add(1)
	*free = key
	if s.filled++; 2*s.filled > len(s.slots) {
		v.grow(s)
	}
	return key.number
}

func (v *vocabulary) grow(s *shard) {
	old := s.slots
	s.slots = make([]slot, 2*len(old))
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
}

// find, like number and texts, is for a vocabulary that no other goroutine is using.
func (v *vocabulary) find(text []byte) (number int32, known bool) {
	var long []byte
	key := v.keyOf(text, &long)
	hash := v.hash(key)
	number = v.shards[shardOf(hash)].slotOf(key, hash, long).number
	return number - 1, number > 0
}

// number gives a new text the next number.
func (v *vocabulary) number(text []byte) int32 {
	var long []byte
	key := v.keyOf(text, &long)
	hash := v.hash(key)
	s := &v.shards[shardOf(hash)]
	at := s.slotOf(key, hash, long)
	if at.number > 0 {
		return at.number - 1
	}
	return v.insert(s, at, key, long) - 1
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
