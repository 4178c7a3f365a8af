package model

import (
	"slices"
	"sync"

	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/vocab"
)

// allowedItems resolves an allow list once for requests in a row that share it.
type allowedItems struct {
	ids, unknown []string
	mask         *engine.Mask
	narrowed     sync.Map // from a list's mask and a filter to a function that gives what is in both
}

// find returns the known items of a list, and its other ids.
func (a *allowedItems) find(ids []string, vocabulary *vocab.Vocabulary) (mask *engine.Mask, unknown []string) {
	if len(ids) == 0 || len(ids) != len(a.ids) || &ids[0] != &a.ids[0] {
		items := vocabulary.FindAll(ids)
		for i, item := range items {
			if item == features.Unknown {
				unknown = append(unknown, ids[i])
			}
		}
		items = slices.DeleteFunc(items, func(item int32) bool { return item == features.Unknown })
		slices.Sort(items)
		a.ids, a.mask, a.unknown = ids, engine.MaskOfList(slices.Compact(items)), slices.Clip(distinct(unknown))
	}
	return a.mask, a.unknown
}

// within returns the items of a list that pass a filter. Either may be nil, for all. It is safe for concurrent use.
func (a *allowedItems) within(list, filter *engine.Mask) *engine.Mask {
	if list == nil {
		return filter
	} else if filter == nil {
		return list
	}
	both, _ := a.narrowed.LoadOrStore([2]*engine.Mask{list, filter}, sync.OnceValue(func() *engine.Mask { return list.Within(filter.Set()) }))
	return both.(func() *engine.Mask)()
}
