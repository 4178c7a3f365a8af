package spread

import (
	"slices"
	"sync"
	"time"
)

// IndexFunc is [slices.IndexFunc] on all cores, for a cheap test that seldom holds.
func IndexFunc[V any](values []V, test func(V) bool) int {
	var lock sync.Mutex
	least := -1
	Ranges(len(values), time.Duration(len(values)), func(first, end int) {
		if i := slices.IndexFunc(values[first:end], test); i >= 0 {
			lock.Lock()
			defer lock.Unlock()
			if least < 0 || first+i < least {
				least = first + i
			}
		}
	})
	return least
}
