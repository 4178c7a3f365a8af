package blend

import (
	"math"
	"math/bits"
	"slices"

	"github.com/transducer/transducer/internal/keyed"
)

// The inputs of the history term, for one of a user's items. A visit is the events at one time.
const (
	// These are the same for all of a user's items.
	oneInput       = iota // the constant 1
	allVisitsInput        // log of all the user's visits
	idleInput             // log(1 + days since the last of them)

	daysSinceInput   // log(1 + days since the last visit that had the item)
	visitsSinceInput // log(1 + visits since)
	shareInput       // the share of all visits that had it
	fadingInput      // their count, fading with each later visit
	monthInput       // the item's trend inputs for a month and for a day
	dayInput

	eventsInput // log of the user's events of the item
	visitsInput // log of the visits that had it
	periodInput // log(1 + mean days between those)

	historyInputCount
)

type historyInputs [historyInputCount]float32

// fadePerVisit is what a visit still counts for after the next.
const fadePerVisit = 0.8

// leastFading keeps clear of denormal numbers, which are slow.
const leastFading = 1e-20

// History is all of a user's known events, oldest first, and the time of a request.
type History struct {
	Items []int32
	Times []int64 // nil counts each event as a visit, a day after the one before
	Now   int64
	Acts  Acts
}

// tally sums up a user's events of one item.
type tally struct {
	item, events, visits, lastVisit int32 // visits count back from 0, the newest
	firstVisit                      int32
	fading                          float32
	newest, oldest                  float32 // days ago
}

// tallier reads histories, and reuses its memory. Its zero value is ready.
type tallier struct {
	slots   []int32 // a hash table of places in tallies, from 1
	tallies []tally
	visits  int32
	idle    float32
	once    []onceItem // one for each tally, when serving
}

func (s *tallier) tally(h History) {
	const slotsPerEvent = 4 // at least, since a collision is mispredicted
	shift := 32 - bits.Len(uint(slotsPerEvent*len(h.Items)))
	s.slots, s.tallies = append(s.slots[:0], make([]int32, 1<<(32-shift))...), slices.Grow(s.tallies[:0], len(h.Items))
	slots, tallies, mask := s.slots, s.tallies[:len(h.Items)], uint32(len(s.slots)-1)
	var count, visits int32
	weight, daysAgo := float32(1/fadePerVisit), float32(0)
	for i := len(h.Items) - 1; i >= 0; i-- {
		if visits == 0 || h.Times == nil || h.Times[i] != h.Times[i+1] {
			if visits, daysAgo = visits+1, daysAgo+1; h.Times != nil {
				daysAgo = float32(max(h.Now-h.Times[i], 0)) * (1.0 / day)
			}
			if weight *= fadePerVisit; weight < leastFading {
				weight = leastFading
			}
		}
		item := h.Items[i]
		slot := uint32(item) * keyed.Stride >> (shift & 31)
		for slots[slot] != 0 && tallies[slots[slot]-1].item != item {
			slot = (slot + 1) & mask
		}
		if slots[slot] == 0 { // filled in place, since copying what was just written stalls the processor
			t := &tallies[count]
			t.item, t.events, t.visits, t.lastVisit, t.firstVisit = item, 1, 1, visits-1, visits-1
			t.fading, t.newest, t.oldest = weight, daysAgo, daysAgo
			count++
			slots[slot] = count
			continue
		}
		t := &tallies[slots[slot]-1]
		if t.events++; t.firstVisit != visits-1 {
			t.visits, t.firstVisit, t.fading, t.oldest = t.visits+1, visits-1, t.fading+weight, daysAgo
		}
	}
	if s.tallies, s.visits = tallies[:count], visits; count > 0 {
		s.idle = tallies[0].newest
	}
}

// userInputs sets those that are the same for all items of the history that was tallied.
func (s *tallier) userInputs(x *historyInputs) {
	x[oneInput], x[allVisitsInput], x[idleInput] = 1, roughLog(float32(s.visits))/2, roughLog(1+s.idle)/2
}

// itemInputs sets the others.
func (s *tallier) itemInputs(x *historyInputs, t *tally, items Items) {
	x[daysSinceInput], x[visitsSinceInput] = roughLog(1+t.newest)/2, roughLog(float32(1+t.lastVisit))/2
	x[shareInput], x[fadingInput] = float32(t.visits)/float32(s.visits), t.fading
	x[monthInput], x[dayInput] = items[t.item][byMonth]/4, items[t.item][byDay]/2
	x[eventsInput], x[visitsInput] = roughLog(float32(t.events)), roughLog(float32(t.visits))
	x[periodInput] = roughLog(1+(t.oldest-t.newest)/float32(max(t.visits-1, 1))) / 2
}

// each visits the distinct items of a history, the newest first, with their inputs.
func (s *tallier) each(h History, items Items, visit func(item int32, x *historyInputs)) {
	s.tally(h)
	var x historyInputs
	s.userInputs(&x)
	for i := range s.tallies {
		s.itemInputs(&x, &s.tallies[i], items)
		visit(s.tallies[i].item, &x)
	}
}

// roughLog is within 0.006 of the logarithm of a number from 1 on, rises with it, and costs a tenth as much.
// Fitted weights depend on it, so it must not change.
func roughLog(x float32) float32 {
	bits := math.Float32bits(x)
	fraction := math.Float32frombits(bits&(1<<23-1)|127<<23) - 1
	return math.Ln2 * (float32(int32(bits>>23)-127) + fraction*(1.3466-0.3466*fraction))
}
