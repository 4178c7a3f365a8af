package dataset

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/transducer/transducer/model/dataset/internal/scan"
)

// vocabulary numbers texts as they appear. With a million users, a Go map spends most
// of a read waiting for memory; this table looks up many texts at once, so the waits overlap.
type vocabulary struct {
	seed  maphash.Seed
	slots []slot // open addressing, at most half full
	texts scan.Texts
	// touched keeps the compiler from dropping the loads that warm the cache.
	touched byte
}

type slot struct {
	hash   uint32
	number int32  // from 1; 0 in a free slot
	span   uint64 // the text's start, and in the low lengthBits its length
}

const lengthBits = 16

func newVocabulary() *vocabulary {
	return &vocabulary{seed: maphash.MakeSeed(), slots: make([]slot, 64)}
}

func (v *vocabulary) len() int { return v.texts.Len() }

func (v *vocabulary) hash(text []byte) uint32 { return uint32(maphash.Bytes(v.seed, text)) }

// slotOf returns the slot that holds a text, or the free one where it belongs.
func (v *vocabulary) slotOf(text []byte, hash uint32) *slot {
	for i, mask := int(hash), len(v.slots)-1; ; i++ {
		s := &v.slots[i&mask]
		if s.number == 0 || s.hash == hash && bytes.Equal(text, v.texts.Bytes[s.span>>lengthBits:][:uint16(s.span)]) {
			return s
		}
	}
}

func (v *vocabulary) find(text []byte) (number int32, known bool) {
	number = v.slotOf(text, v.hash(text)).number
	return number - 1, number > 0
}

// numberAll returns the number of each text, and gives new texts the next ones.
func (v *vocabulary) numberAll(all *scan.Texts) []int32 {
	const atOnce = 64
	numbers := make([]int32, all.Len())
	var hashes [atOnce]uint32
	var spans [atOnce]uint64
	for first := 0; first < len(numbers); first += atOnce {
		group := numbers[first:min(first+atOnce, len(numbers))]
		for i := range group {
			hashes[i] = v.hash(all.At(first + i))
		}
		for i := range group {
			spans[i] = v.slots[int(hashes[i])&(len(v.slots)-1)].span
		}
		for _, span := range spans[:len(group)] {
			if uint16(span) > 0 {
				v.touched += v.texts.Bytes[span>>lengthBits]
			}
		}
		for i := range group {
			group[i] = v.number(all.At(first+i), hashes[i])
		}
	}
	return numbers
}

func (v *vocabulary) number(text []byte, hash uint32) int32 {
	s := v.slotOf(text, hash)
	if s.number > 0 {
		return s.number - 1
	}
	*s = slot{hash, int32(v.len() + 1), uint64(len(v.texts.Bytes))<<lengthBits | uint64(len(text))}
	if v.texts.Add(text); 2*v.len() > len(v.slots) {
		v.grow()
	}
	return int32(v.len() - 1)
}

func (v *vocabulary) grow() {
	old := v.slots
	v.slots = make([]slot, 2*len(old))
	for _, s := range old {
		if s.number == 0 {
			continue
		}
		i, mask := int(s.hash), len(v.slots)-1
		for v.slots[i&mask].number != 0 {
			i++
		}
		v.slots[i&mask] = s
	}
}

// sorted returns the texts that keep accepts, in order, and their numbers.
func (v *vocabulary) sorted(keep func(number int) bool) (sorted []string, numbers []int32) {
	// Eight bytes from where the texts start to differ settle most comparisons without a look at the texts.
	type key struct {
		head   uint64
		number int
	}
	shared := scan.MaxTextBytes
	for number := range v.len() {
		for first, text := v.texts.At(0), v.texts.At(number); shared > min(len(first), len(text)) || !bytes.Equal(first[:shared], text[:shared]); {
			shared--
		}
	}
	var keys []key
	for number := range v.len() {
		if keep(number) {
			var head [8]byte
			copy(head[:], v.texts.At(number)[shared:])
			keys = append(keys, key{binary.BigEndian.Uint64(head[:]), number})
		}
	}
	slices.SortFunc(keys, func(a, b key) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return bytes.Compare(v.texts.At(a.number), v.texts.At(b.number))
	})
	sorted, numbers = make([]string, len(keys)), make([]int32, len(keys))
	for i, k := range keys {
		sorted[i], numbers[i] = string(v.texts.At(k.number)), int32(k.number)
	}
	return sorted, numbers
}

// renumber makes every stride-th element of a column index the texts that occur
// there, sorted. It returns those texts and their former numbers.
func (v *vocabulary) renumber(column []int32, stride int) (sorted []string, former []int32) {
	used := make([]bool, v.len())
	for i := 0; i < len(column); i += stride {
		used[column[i]] = true
	}
	sorted, former = v.sorted(func(number int) bool { return used[number] })
	final := make([]int32, len(used))
	for i, number := range former {
		final[number] = int32(i)
	}
	for i := 0; i < len(column); i += stride {
		column[i] = final[column[i]]
	}
	return sorted, former
}
