package itemfeatures

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/transducer/transducer/model/internal/catalogue"
)

// These bound a request's work, whatever the size of the catalogue.
const (
	mostEvents   = 512     // the newest of a history
	mostEntries  = 1 << 14 // of their items' features, and then of the postings that are read
	mostMatching = 512
)

// Index finds the items that share categories, tags and words with a history, by the cosine of their tf-idf vectors.
// A short learnt vector blurs rare words, such as the name of a series, and for an item without events
// these are much of what there is to go by. It is safe for concurrent use.
type Index struct {
	rarity []float32
	// Of every item: its features, and the inverse of their length.
	offsets, features []int32
	scales            []float32
	shelves           []shelf
	scratch           sync.Pool
}

// Group is some items to index, in rising order, and what their likenesses are multiplied by.
type Group struct {
	Items  []int32
	Weight float32
}

// shelf lists, for each feature, the items of a group that have it.
type shelf struct {
	Group
	starts   []int32
	postings []posting
}

// posting has an item's scale too, which would otherwise cost a cache miss.
type posting struct {
	place int32 // among the group's items
	scale float32
}

// NewIndex indexes some groups of a table's items, which must not overlap. It returns nil if no item of them has such a feature.
func (s *Schema) NewIndex(table *catalogue.Table, groups ...Group) *Index {
	if s == nil {
		return nil
	}
	x := &Index{rarity: s.rarity, offsets: make([]int32, 1, table.Len()+1), scales: make([]float32, table.Len())}
	readers := slices.DeleteFunc(s.readers(table), func(r reader) bool { return !r.isDiscrete() })
	for item := range x.scales {
		squares := float32(1) // for what the schema lacks
		for i := range readers {
			if !readers[i].values.Has(item) {
				continue
			}
			for _, t := range readers[i].tokens(item) {
				if row, known := s.rows[t.key]; known {
					x.features, squares = append(x.features, row), squares+s.rarity[row]*s.rarity[row]
				}
			}
		}
		x.offsets, x.scales[item] = append(x.offsets, int32(len(x.features))), 1/float32(math.Sqrt(float64(squares)))
	}
	largest := 0
	for _, group := range groups {
		if shelf := x.invert(group); len(shelf.postings) > 0 {
			x.shelves, largest = append(x.shelves, shelf), max(largest, len(group.Items))
		}
	}
	if x.shelves == nil {
		return nil
	}
	x.scratch.New = func() any {
		return &matcher{Index: x, profile: make([]float32, len(x.rarity)), sums: make([]float32, largest)}
	}
	return x
}

func (x *Index) featuresOf(item int32) []int32 {
	if int(item) >= len(x.scales) {
		return nil
	}
	return x.features[x.offsets[item]:x.offsets[item+1]]
}

// invert lists the postings by a counting sort.
func (x *Index) invert(group Group) shelf {
	s := shelf{Group: group, starts: make([]int32, len(x.rarity)+1)}
	for _, item := range s.Items {
		for _, feature := range x.featuresOf(item) {
			s.starts[feature]++
		}
	}
	for feature := range x.rarity {
		s.starts[feature+1] += s.starts[feature]
	}
	s.postings = make([]posting, s.starts[len(x.rarity)])
	for place, item := range slices.Backward(s.Items) {
		for _, feature := range x.featuresOf(item) {
			s.starts[feature]--
			s.postings[s.starts[feature]] = posting{int32(place), x.scales[item]}
		}
	}
	return s
}

// matcher is the working memory of one request. Between requests, profile and sums are zero.
type matcher struct {
	*Index
	profile, sums []float32 // by feature, and by place
	used, touched []int32   // where those are not zero
}

// Matches returns the indexed items that are most like a history, oldest first, and a positive likeness for each: the cosine
// with the history's profile, less that of its group's best item that is left out. The history's own items are not among them.
// times may be nil. A nil Index has none.
func (x *Index) Matches(history []int32, times []int64) (items []int32, likenesses []float32) {
	if x == nil {
		return nil, nil
	}
	m := x.scratch.Get().(*matcher)
	defer x.scratch.Put(m)
	length := m.readHistory(history, times)
	for _, feature := range m.used {
		m.profile[feature] *= m.rarity[feature] / length
	}
	for i := range x.shelves {
		s := &x.shelves[i]
		m.accumulate(s)
		for _, item := range history {
			if place, isIndexed := slices.BinarySearch(s.Items, item); isIndexed {
				m.sums[place] = 0
			}
		}
		cut, most := m.cut(), min(len(m.touched), mostMatching)
		items, likenesses = slices.Grow(items, most), slices.Grow(likenesses, most)
		for _, place := range m.touched {
			if m.sums[place] > cut {
				items, likenesses = append(items, s.Items[place]), append(likenesses, s.Weight*(m.sums[place]-cut))
			}
			m.sums[place] = 0
		}
	}
	for _, feature := range m.used {
		m.profile[feature] = 0
	}
	return items, likenesses
}

// readHistory sums its items' unit vectors, each over the root of the number of visits since, and returns the sum's length.
func (m *matcher) readHistory(history []int32, times []int64) float32 {
	m.used = m.used[:0]
	visits, entries, recency := 0, 0, float32(0)
	for event := len(history) - 1; event >= max(len(history)-mostEvents, 0) && entries < mostEntries; event-- {
		if visits == 0 || times == nil || times[event] != times[event+1] {
			visits++
			recency = 1 / float32(math.Sqrt(float64(visits)))
		}
		for _, feature := range m.featuresOf(history[event]) {
			if entries++; m.profile[feature] == 0 {
				m.used = append(m.used, feature)
			}
			m.profile[feature] += recency * m.scales[history[event]] * m.rarity[feature]
		}
	}
	var squares float64
	for _, feature := range m.used {
		squares += float64(m.profile[feature]) * float64(m.profile[feature])
	}
	return float32(math.Sqrt(squares))
}

// accumulate turns the profile into cosines. If there are too many postings, the features that weigh most go first.
func (m *matcher) accumulate(s *shelf) {
	postingsOf := func(feature int32) []posting { return s.postings[s.starts[feature]:s.starts[feature+1]] }
	all := 0
	for _, feature := range m.used {
		all += len(postingsOf(feature))
	}
	if all > mostEntries {
		slices.SortFunc(m.used, func(a, b int32) int { return cmp.Or(cmp.Compare(m.profile[b], m.profile[a]), cmp.Compare(a, b)) })
	}
	m.touched = m.touched[:0]
	left := mostEntries
	for _, feature := range m.used {
		if postings, weight := postingsOf(feature), m.profile[feature]; len(postings) <= left {
			left -= len(postings)
			for _, p := range postings {
				if m.sums[p.place] == 0 {
					m.touched = append(m.touched, p.place)
				}
				m.sums[p.place] += weight * p.scale
			}
		}
	}
}

// cut returns a cosine that at most mostMatching items exceed, from a histogram.
func (m *matcher) cut() float32 {
	const bins = 1024 // a power of two, so that their edges are exact
	if len(m.touched) <= mostMatching {
		return 0
	}
	var counts [bins + 1]int
	for _, place := range m.touched {
		counts[min(int(m.sums[place]*bins), bins)]++
	}
	bin := bins
	for above := counts[bin]; above <= mostMatching; above += counts[bin] {
		bin--
	}
	return float32(bin+1) / bins
}
