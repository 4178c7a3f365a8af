package vocab

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/transducer/transducer/kernels"
)

// Offer is the items of a log.
type Offer struct {
	IDs, Labels []string // Labels may be nil
	Wanted      []bool   // whether each is to join a vocabulary that lacks it
	Trained     []bool   // whether the network is to be trained on each; nil is the same as Wanted
}

// Growth is a vocabulary that has grown. The retired items come first, then
// the other old ones, then the new ones, each in the order that they had.
type Growth struct {
	*Vocabulary
	Sources []int32  // the old number of each old item
	Unknown []string // what was to be retired or revived, and is neither old nor on offer
}

// Grow adds an offer's wanted items to old, which may be nil, unless they are to be retired.
// The offer's labels replace older ones.
func Grow(old *Vocabulary, offer Offer, retire, revive []string) (*Growth, error) {
	old = cmp.Or(old, &Vocabulary{})
	retired := make(map[string]bool, len(retire)+len(revive))
	for _, id := range retire {
		retired[id] = true
	}
	for _, id := range revive {
		if retired[id] {
			return nil, fmt.Errorf("%w: the item %q is to be both retired and revived", kernels.ErrInvalid, id)
		}
		retired[id] = false
	}
	g, live := &Growth{}, make([]int32, 0, old.Len())
	for item, id := range old.IDs {
		if isRetired, listed := retired[id]; isRetired || !listed && item < old.Retired {
			g.Sources = append(g.Sources, int32(item))
		} else {
			live = append(live, int32(item))
		}
	}
	retiredItems := len(g.Sources)
	g.Sources = append(g.Sources, live...)

	ids, labels, counts := pick(old.IDs, g.Sources), pick(old.Labels, g.Sources), pick(old.Counts, g.Sources)
	for i, item := range old.FindAll(offer.IDs) {
		id := offer.IDs[i]
		if item < 0 && offer.Wanted[i] && !retired[id] {
			ids = append(ids, id)
		}
		delete(retired, id)
	}
	if retiredItems > 0 && retiredItems == len(ids) {
		return nil, fmt.Errorf("%w: all %d items would be retired", kernels.ErrInvalid, len(ids))
	}
	if labels != nil || offer.Labels != nil {
		labels = append(labels, make([]string, len(ids)-len(labels))...)
	}
	var err error
	if g.Vocabulary, err = New(ids, labels, append(counts, make([]int64, len(ids)-len(counts))...)); err != nil {
		return nil, err
	}
	g.Retired = retiredItems
	g.markUntrained(old, offer)
	for i, label := range offer.Labels {
		if item, known := g.Find(offer.IDs[i]); known && label != "" {
			labels[item] = label
		}
	}
	for _, list := range [][]string{retire, revive} {
		for _, id := range list {
			_, known := old.Find(id)
			if _, unseen := retired[id]; unseen && !known {
				g.Unknown = append(g.Unknown, id)
			}
		}
	}
	return g, nil
}

func (g *Growth) markUntrained(old *Vocabulary, offer Offer) {
	untrained, trained := make([]bool, g.Len()), offer.Trained
	if trained == nil {
		trained = offer.Wanted
	}
	for item := range untrained {
		untrained[item] = item >= len(g.Sources) || old.IsUntrained(g.Sources[item])
	}
	for i, item := range g.FindAll(offer.IDs) {
		if item >= 0 && trained[i] {
			untrained[item] = false
		}
	}
	if slices.Contains(untrained, true) {
		g.Untrained = untrained
	}
}

// pick returns the values of some items, or nil if there are no values.
func pick[V any](values []V, items []int32) []V {
	if values == nil {
		return nil
	}
	picked := make([]V, len(items))
	for i, item := range items {
		picked[i] = values[item]
	}
	return picked
}
