package dataset

import (
	"cmp"
	"slices"
	"strings"
	"sync"
)

// sortKey has eight bytes of a text, from where the texts start to differ. They settle most of the order without a look at the texts.
type sortKey struct {
	head   uint64
	number int
}

// sortOn sorts the keys of distinct texts. It splits them as quicksort does until there is a run for each core.
func sortOn(c cores, keys []sortKey, texts []string) {
	const sampled = 255
	compare := func(a, b sortKey) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return strings.Compare(texts[a.number], texts[b.number])
	}
	if len(keys) < 8*sampled {
		slices.SortFunc(keys, compare)
		return
	} else if c < 2 {
		sortByHeads(keys)
		for first, end := 0, 0; first < len(keys); first = end {
			for end = first + 1; end < len(keys) && keys[end].head == keys[first].head; {
				end++
			}
			if end-first > 1 {
				slices.SortFunc(keys[first:end], compare)
			}
		}
		return
	}
	sample := make([]sortKey, sampled)
	for i := range sample {
		sample[i] = keys[i*len(keys)/sampled]
	}
	slices.SortFunc(sample, compare)
	pivot, below := sample[sampled*(c/2)/c], 0
	for i, key := range keys {
		if key.head < pivot.head || key.head == pivot.head && compare(key, pivot) < 0 {
			keys[i], keys[below] = keys[below], key
			below++
		}
	}
	var sorting sync.WaitGroup
	sorting.Go(func() { sortOn(c/2, keys[:below], texts) })
	sortOn(c-c/2, keys[below:], texts)
	sorting.Wait()
}

// sortByHeads is a counting sort by each byte in which the heads differ, from the last.
func sortByHeads(keys []sortKey) {
	var counts [8][256]int
	for _, key := range keys {
		for digit := range counts {
			counts[digit][uint8(key.head>>(8*digit))]++
		}
	}
	from, to := keys, make([]sortKey, len(keys))
	for digit := range counts {
		next, shift := &counts[digit], 8*digit&63
		if next[uint8(keys[0].head>>shift)] == len(keys) {
			continue
		}
		place := 0
		for value, count := range next {
			next[value], place = place, place+count
		}
		for _, key := range from {
			place := &next[uint8(key.head>>shift)]
			to[*place] = key
			*place++
		}
		from, to = to, from
	}
	copy(keys, from)
}
