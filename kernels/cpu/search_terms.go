package cpu

import (
	"math"
	"slices"
)

// terms are what the queries of a search add to their scores of single items.
type terms struct {
	idLists
	values []float32
	// sorted has each query's terms by rising item, so that a run of items finds its
	// own without reading the rest. An item lies above the bits of its term.
	sorted []uint64
}

func (t *terms) sort(d *device, queries int) (err error) {
	if t.offsets == nil || queries == 0 {
		return nil
	}
	if t.sorted, err = reserve(d, &d.work.terms, len(t.ids)); err != nil {
		return err
	}
	d.pool.spans(queries, (1+int(t.offsets[queries])/queries)*sortCost, func(_ *worker, firstQuery, endQuery int) {
		for u := firstQuery; u < endQuery; u++ {
			first, end := t.span(u)
			for i := first; i < end; i++ {
				t.sorted[i] = uint64(uint32(t.ids[i]))<<32 | uint64(math.Float32bits(t.values[i])) // negative ids come last
			}
			slices.Sort(t.sorted[first:end])
		}
	})
	return nil
}

// add adds a query's terms to its scores of the items from firstItem on.
func (t *terms) add(scores []float32, query, firstItem int) {
	first, end := t.span(query)
	sorted := t.sorted[first:end]
	start, _ := slices.BinarySearch(sorted, uint64(firstItem)<<32)
	for _, term := range sorted[start:] {
		at := int(term>>32) - firstItem
		if at >= len(scores) {
			return
		}
		scores[at] += math.Float32frombits(uint32(term))
	}
}
