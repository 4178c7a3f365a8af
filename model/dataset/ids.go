package dataset

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/model/dataset/internal/scan"
)

// sorted returns the texts that keep accepts, in order, and their numbers. It is the end of the vocabulary.
func (v *vocabulary) sorted(cores cores, keep func(number int) bool) (sorted []string, numbers []int32) {
	texts := v.texts(cores)
	*v = vocabulary{} // its tables can go while the texts are sorted
	keys := spill.OnHeap[sortKey](len(texts))[:0]
	for number := range texts {
		if keep(number) {
			keys = append(keys, sortKey{number: number})
		}
	}
	prefixes := slices.Repeat([]int{scan.MaxTextBytes}, int(cores)) // the bytes that each core's texts share with the first
	cores.share(len(keys), func(core, first, end int) {
		shared, start := scan.MaxTextBytes, texts[keys[0].number]
		for _, key := range keys[first:end] {
			text := texts[key.number]
			for shared = min(shared, len(text), len(start)); start[:shared] != text[:shared]; {
				shared--
			}
		}
		prefixes[core] = shared
	})
	shared := slices.Min(prefixes)
	cores.share(len(keys), func(_, first, end int) {
		for i := first; i < end; i++ {
			var head [8]byte
			copy(head[:], texts[keys[i].number][shared:])
			keys[i].head = binary.BigEndian.Uint64(head[:])
		}
	})
	sortOn(cores, keys, texts)
	sorted, numbers = make([]string, len(keys)), make([]int32, len(keys))
	cores.share(len(keys), func(_, first, end int) {
		size := 0
		for i := first; i < end; i++ {
			sorted[i], numbers[i] = texts[keys[i].number], int32(keys[i].number)
			size += len(sorted[i])
		}
		var all strings.Builder // holds the kept texts alone, and in order
		all.Grow(size)
		for i := first; i < end; i++ {
			all.WriteString(sorted[i])
			sorted[i] = all.String()[all.Len()-len(sorted[i]):]
		}
	})
	return sorted, numbers
}

// itemFinder looks for ids among the items of the events, dropped or not.
func (b *builder) itemFinder() func(id string) (item int32, known bool) {
	occurs, chunks := make([]atomic.Bool, b.vocabularies[itemText].len()), b.chunks()
	b.cores.share(len(chunks), func(_, first, end int) {
		for _, c := range chunks[first:end] {
			for _, item := range c.numbers[itemText] {
				if !occurs[item].Load() {
					occurs[item].Store(true)
				}
			}
		}
	})
	return func(id string) (int32, bool) {
		item, known := b.vocabularies[itemText].find([]byte(id))
		return item, known && occurs[item].Load()
	}
}

// firstItem is an example for a message.
func (b *builder) firstItem() string {
	return scan.Excerpt(b.vocabularies[itemText].text(b.sources[0].chunks[0].numbers[itemText][0]))
}

// renumber returns the texts of a kind that occur, sorted, with the former number of each, and the final one of each former.
func (b *builder) renumber(kind int, occurs []atomic.Bool) (sorted []string, former, final []int32) {
	sorted, former = b.vocabularies[kind].sorted(b.cores, func(number int) bool { return occurs[number].Load() })
	final = spill.OnHeap[int32](len(occurs))
	b.cores.share(len(former), func(_, first, end int) {
		for i := first; i < end; i++ {
			final[former[i]] = int32(i)
		}
	})
	return sorted, former, final
}
