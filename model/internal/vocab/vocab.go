// Package vocab maps a model's items, numbered from 0, to and from their text ids.
package vocab

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/kernels"
)

// MaxItems is the largest catalogue.
const MaxItems = 1 << 30

// Vocabulary is read-only, and safe for concurrent use.
type Vocabulary struct {
	IDs    []string
	Labels []string // nil, or one an item
	Counts []int64  // nil, or how often each item was trained on
	// Retired counts the first items, which histories may hold but which are never recommended.
	Retired int
	// Untrained is nil, or marks the items that the network was not trained on. Their own rows are zero. Unless
	// they have features, so are their vectors, and the network skips their events.
	Untrained []bool
	index     index
	// Popular lists the items by falling count, with the retired ones last.
	Popular func() []int32
}

// New refuses empty and repeated ids. It keeps its arguments.
func New(ids, labels []string, counts []int64) (*Vocabulary, error) {
	if err := CheckLen(len(ids)); err != nil {
		return nil, err
	}
	if labels != nil && len(labels) != len(ids) || counts != nil && len(counts) != len(ids) {
		return nil, fmt.Errorf("%w: %d items have %d labels and %d counts", kernels.ErrInvalid, len(ids), len(labels), len(counts))
	}
	if slices.Contains(ids, "") {
		return nil, fmt.Errorf("%w: an item has an empty id", kernels.ErrInvalid)
	}
	index, repeated := newIndex(ids)
	if repeated != "" {
		return nil, fmt.Errorf("%w: two items have the id %q", kernels.ErrInvalid, repeated)
	}
	return Vocabulary{IDs: ids, Labels: labels, index: index}.WithCounts(counts), nil
}

// CheckLen refuses a number of items that no model can have.
func CheckLen(items int) error {
	if items < 1 || items > MaxItems {
		return fmt.Errorf("%w: a model has from 1 to %d items, not %d", kernels.ErrInvalid, MaxItems, items)
	}
	return nil
}

// WithCounts returns a vocabulary of the same items.
func (v Vocabulary) WithCounts(counts []int64) *Vocabulary {
	v.Counts, v.Popular = counts, sync.OnceValue(v.popular)
	return &v
}

func (v *Vocabulary) popular() []int32 {
	if v.Retired == 0 || v.Counts == nil {
		return ByFalling(v.Counts)
	}
	counts := slices.Clone(v.Counts)
	for item := range v.Retired {
		counts[item] = -1
	}
	return ByFalling(counts)
}

// Len is the number of items.
func (v *Vocabulary) Len() int { return len(v.IDs) }

// Find returns the item with an id.
func (v *Vocabulary) Find(id string) (item int32, known bool) {
	return v.index.find(id)
}

// FindAll returns the item with each id, or −1.
func (v *Vocabulary) FindAll(ids []string) []int32 {
	items := make([]int32, len(ids))
	spread.Ranges(len(ids), time.Duration(len(ids))*20*time.Nanosecond, func(first, end int) {
		v.FindList(items[first:end], ids[first:end])
	})
	return items
}

// FindEach sets items[i] to the item of id(i), or to −1, and reports whether it found all. It is several times as fast as Find on a large catalogue.
func (v *Vocabulary) FindEach(items []int32, id func(i int) string) (all bool) {
	return v.index.findEach(items, id)
}

// FindList is FindEach for ids that are at hand.
func (v *Vocabulary) FindList(items []int32, ids []string) (all bool) {
	return v.index.findList(items, ids)
}

// IsUntrained reports whether the network lacks an item.
func (v *Vocabulary) IsUntrained(item int32) bool { return v.Untrained != nil && v.Untrained[item] }

// Label returns an item's display name, if it has one.
func (v *Vocabulary) Label(item int32) string {
	if v.Labels == nil {
		return ""
	}
	return v.Labels[item]
}

// ByFalling orders the indices of counts, the lower first where they tie.
func ByFalling[N int64 | float32 | float64](counts []N) []int32 {
	order := make([]int32, len(counts))
	for item := range order {
		order[item] = int32(item)
	}
	spread.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	return order
}
