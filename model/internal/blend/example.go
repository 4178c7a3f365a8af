package blend

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/spread"
)

// The items that stand for the catalogue in an example, besides the user's own and the targets.
const (
	// Nearest is how many of the network's best an example should be given.
	Nearest  = 100
	trending = 40  // under each half-life
	sampled  = 128 // from all others, each standing for its share of those
)

// Example is a user's moment to fit on: some items with their inputs, and which of them the user then had.
type Example struct {
	candidates []candidate     // the user's own first
	history    []historyInputs // of those
	acted      []actionInputs  // likewise, in a model that reads actions
	unseen     int             // the last so many of those have had only leading actions
	targets    []int32         // places among the candidates
}

type candidate struct {
	trend  trendInputs
	cosine float32
	count  float32 // of the catalogue's items that it stands for
}

// Sampler makes the examples of one state of the counts.
type Sampler struct {
	items   Items
	first   int // the items before it are retired
	leaders [spans][]int32
	random  *rand.Rand
	reader  tallier
	places  map[int32]int32
	spare   []candidate
}

// NewSampler takes the items from first on to be eligible.
func NewSampler(items Items, first int) *Sampler {
	s := &Sampler{items: items, first: first, random: rand.New(rand.NewPCG(0, 0)), places: map[int32]int32{}}
	count := len(items) - first
	spread.Ranges(spans, time.Duration(spans*count)*100*time.Nanosecond, func(span, end int) {
		// An input is never negative, so its bits rise with it. Keys sort several times as fast as items that are looked up.
		for keys := make([]uint64, count); span < end; span++ {
			for i := range keys {
				keys[i] = uint64(^math.Float32bits(items[first+i][span]))<<32 | uint64(first+i)
			}
			slices.Sort(keys)
			s.leaders[span] = make([]int32, count)
			for place, key := range keys {
				s.leaders[span][place] = int32(key)
			}
		}
	})
	return s
}

// Example takes a history, the items that followed it, those nearest to the user's vector, and the cosine of any.
func (s *Sampler) Example(h History, targets, nearest []int32, cosine func(item int32) float32) *Example {
	e := &Example{candidates: s.spare[:0]}
	clear(s.places)
	add := func(item int32, count float32) {
		if _, taken := s.places[item]; !taken && int(item) >= s.first {
			s.places[item] = int32(len(e.candidates))
			e.candidates = append(e.candidates, candidate{s.items[item], cosine(item), count})
		}
	}
	acted := h.Acts.byItem(h)
	addOwn := func(seen bool) {
		s.reader.each(h, s.items, func(item int32, x *historyInputs) {
			if did, isActed := acted[item]; int(item) >= s.first && seen == (did.seen || !isActed) {
				if add(item, 1); isActed {
					e.acted = append(e.acted, did.inputs)
				}
				e.history = append(e.history, *x)
			}
		})
	}
	if addOwn(true); h.Acts.Actions.SomeLead() {
		seen := len(e.history)
		addOwn(false)
		e.unseen = len(e.history) - seen
	}
	for _, item := range slices.Concat(targets, nearest) {
		add(item, 1)
	}
	for _, order := range s.leaders {
		for i, fresh := 0, 0; i < len(order) && fresh < trending; i++ {
			if add(order[i], 1); int(s.places[order[i]]) >= len(e.history) {
				fresh++
			}
		}
	}
	// One item from each of some stretches of the order of a month's counts, which are short where items are likely.
	order := s.leaders[byMonth]
	for i, start := 1, 0; start < len(order); i++ {
		end := min(max(int(math.Ceil(float64(len(order))*math.Pow(float64(i)/sampled, 2))), start+1), len(order))
		add(order[start+s.random.IntN(end-start)], float32(end-start))
		start = end
	}
	for _, item := range targets {
		if place, eligible := s.places[item]; eligible {
			e.targets = append(e.targets, place)
		}
	}
	s.spare, e.candidates = e.candidates, slices.Clone(e.candidates) // thousands are kept, so none has room to spare
	return e
}

// view returns the example as a kind of list sees it, or nil if it then has no target.
func (e *Example) view(use use) *Example {
	v := *e
	if use != keeping {
		own := int32(len(e.history))
		if use == dropping {
			own -= int32(e.unseen)
		}
		v.candidates, v.history, v.acted, v.targets = e.candidates[own:], e.history[own:], e.acted[min(int(own), len(e.acted)):], nil
		for _, place := range e.targets {
			if place >= own {
				v.targets = append(v.targets, place-own)
			}
		}
	}
	if len(v.targets) == 0 {
		return nil
	}
	return &v
}

// someUntrained picks candidates that the network is taken to lack. A network that is trained every
// night lacks none, and the term that stands in for its score would otherwise never be fitted.
func (e *Example) someUntrained(random *rand.Rand) (places []int32) {
	const oneIn = 10
	for place := range e.candidates {
		if random.IntN(oneIn) == 0 {
			places = append(places, int32(place))
		}
	}
	return places
}

// setUntrained makes e another example with some candidates untrained, in its own memory.
func (e *Example) setUntrained(from *Example, places []int32) {
	candidates := append(e.candidates[:0], from.candidates...)
	for _, place := range places {
		c := &candidates[place]
		c.cosine, c.trend[untrainedInput], c.trend[describedInput] = 0, 1, 0
	}
	*e = *from
	e.candidates = candidates
}
