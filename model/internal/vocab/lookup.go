package vocab

import "math/bits"

// Together is how many ids are looked up side by side.
const Together = 64

// group is ids on their way through an index. Each pass over them is short and does
// not branch on what it reads of the index, so that those reads wait for memory together.
type group [Together]struct {
	head       uint64
	tail, home uint32
}

// findEach sets items[i] to the item of id(i), or to −1, and reports whether it found all.
func (x *index) findEach(items []int32, id func(i int) string) bool {
	var ids [Together]string
	all := true
	for first := 0; first < len(items); first += Together {
		ids := ids[:min(Together, len(items)-first)]
		for i := range ids {
			ids[i] = id(first + i)
		}
		all = x.findList(items[first:], ids) && all
	}
	return all
}

func (x *index) findList(items []int32, ids []string) bool {
	if len(x.slots) == 0 {
		x = &index{[]string{"-"}, []slot{{item: -1}}} // in which nothing is found
	}
	var g group
	all := true
	for first := 0; first < len(ids); first += Together {
		ids := ids[first:min(first+Together, len(ids))]
		items := items[first:][:len(ids)]
		anyLong := g.start(x, ids)
		others := g.atHome(x.slots, items)
		if anyLong {
			others |= x.mistaken(items, ids)
		}
		for ; others != 0; others &= others - 1 {
			i := len(ids) - 1 - bits.TrailingZeros64(others)
			items[i] = x.probe(ids[i], key{g[i].head, g[i].tail}, int(g[i].home)).item
			all = all && items[i] >= 0
		}
	}
	return all
}

func (g *group) start(x *index, ids []string) (anyLong bool) {
	entries := g[:len(ids)]
	for i, id := range ids {
		var k key
		switch { // keyOf, whose call would cost as much as its work
		case len(id) > shortID:
			k, anyLong = hashedKey(id), true
		case len(id) >= 4:
			k = wordsKey(id)
		default:
			k = bytesKey(id)
		}
		e := &entries[i]
		e.head, e.tail, e.home = k.head, k.tail, uint32(x.home(k))
	}
	return anyLong
}

// atHome gives each id the item in its home slot. It returns a bit for each, the last's lowest, which is set unless that has its key.
func (g *group) atHome(slots []slot, items []int32) (others uint64) {
	entries := g[:len(items)]
	for i := range entries {
		e := &entries[i]
		s := &slots[e.home]
		differs := s.head ^ e.head | uint64(s.tail^e.tail)
		items[i], others = s.item, others<<1|(differs|-differs)>>63
	}
	return others
}

// mistaken marks, in the same way, the ids that are not those of their items: long ones may share a key.
func (x *index) mistaken(items []int32, ids []string) (others uint64) {
	var found [Together]string
	var firsts [Together]byte // reading them fetches the ids side by side
	for i, item := range items {
		found[i] = x.ids[max(item, 0)]
	}
	for i := range ids {
		firsts[i] = found[i][0]
	}
	for i, id := range ids {
		if others <<= 1; id == "" || id[0] != firsts[i] || id != found[i] {
			others |= 1
		}
	}
	return others
}
