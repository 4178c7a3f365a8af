package byuser

import (
	"math/bits"
	"math/rand/v2"
)

// Items holds a value for each item of one history at a time. Unlike a table of the whole catalogue, it stays in a core's cache.
type Items[V any] struct {
	slots []itemSlot[V]
	shift int
}

type itemSlot[V any] struct {
	item  int32 // from 1
	value V
}

// itemMixer differs from run to run, so that no log can be made of items that collide.
var itemMixer = rand.Uint64() | 1

// Reset forgets every item, and makes room for so many.
func (t *Items[V]) Reset(items int) {
	size := bits.Len(uint(items)) + 1
	t.slots, t.shift = append(t.slots[:0], make([]itemSlot[V], 1<<size)...), 64-size
}

// At makes a zero value for a new item.
func (t *Items[V]) At(item int32) *V {
	hash := uint64(item) * itemMixer
	for i := int((hash ^ hash>>32) * itemMixer >> (t.shift & 63)); ; i = (i + 1) & (len(t.slots) - 1) {
		if s := &t.slots[i]; s.item == 0 || s.item == item+1 {
			s.item = item + 1
			return &s.value
		}
	}
}
