package graph

import (
	"math/bits"
	"slices"
)

// cachedPlans bounds a Cache. Plans share their arena, so each costs only its
// inputs, its outputs and its recording.
const cachedPlans = 32

// Capacity rounds a count up to a power of two, so that few plans serve every batch.
func Capacity(count int) int { return 1 << bits.Len(uint(max(count, 1)-1)) }

// Cache keeps the plans that were used last. K names a mode and its capacities,
// and P is a Plan with the values that its user fills and reads. The zero Cache is empty.
type Cache[K comparable, P interface{ Free() }] struct {
	entries []cacheEntry[K, P] // the most recent last
}

type cacheEntry[K comparable, P any] struct {
	key  K
	plan P
}

// Get returns the plan for key, building it if need be. It never frees the plan
// that the call before returned, which may be running.
func (c *Cache[K, P]) Get(key K, build func(K) (P, error)) (P, error) {
	for i, entry := range slices.Backward(c.entries) {
		if entry.key == key {
			c.entries = append(slices.Delete(c.entries, i, i+1), entry)
			return entry.plan, nil
		}
	}
	plan, err := build(key)
	if err != nil {
		return plan, err
	}
	if len(c.entries) == cachedPlans {
		c.entries[0].plan.Free()
		c.entries = slices.Delete(c.entries, 0, 1)
	}
	c.entries = append(c.entries, cacheEntry[K, P]{key, plan})
	return plan, nil
}

// Free frees every plan.
func (c *Cache[K, P]) Free() {
	for _, entry := range c.entries {
		entry.plan.Free()
	}
	c.entries = nil
}
