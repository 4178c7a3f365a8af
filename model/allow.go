package model

import (
	"slices"

	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/vocab"
)

// allowedItems resolves an allow list once for requests in a row that share it.
type allowedItems struct {
	ids, unknown []string
	items        []int32
}

// find returns the known items of a list, rising and without repeats, and its other ids.
func (a *allowedItems) find(ids []string, vocabulary *vocab.Vocabulary) (items []int32, unknown []string) {
	if len(ids) == 0 || len(ids) != len(a.ids) || &ids[0] != &a.ids[0] {
		items = vocabulary.FindAll(ids)
		for i, item := range items {
			if item == features.Unknown {
				unknown = append(unknown, ids[i])
			}
		}
		items = slices.DeleteFunc(items, func(item int32) bool { return item == features.Unknown })
		slices.Sort(items)
		a.ids, a.items, a.unknown = ids, slices.Compact(items), slices.Clip(distinct(unknown))
	}
	return a.items, a.unknown
}
