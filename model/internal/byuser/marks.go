package byuser

import (
	"math/bits"
	"slices"
)

// Marks holds a value for each event of each user. A history is marked alike for long stretches, such as all
// that a model has learnt, so only their ends are kept. It is safe for concurrent use.
type Marks[V comparable] struct {
	shift int // from a user to its page
	pages []page[V]
}

type page[V comparable] struct {
	firsts []int32 // of each user's stretches, and their end
	all    []stretch[V]
}

type stretch[V comparable] struct {
	end   int32
	value V
}

// Mark has mark append a value for each of a user's events. It runs as [Each] does.
func Mark[V comparable, S any](users int, mark func(state *S, user int, values []V) []V) *Marks[V] {
	type buffers struct {
		state     S
		values    []V
		stretches []stretch[V]
	}
	m := &Marks[V]{shift: bits.TrailingZeros(uint(blockUsers(users))), pages: make([]page[V], Blocks(users))}
	EachBlock(users, nil, func(b *buffers, block Block) {
		firsts := make([]int32, 1, block.End-block.First+1)
		b.stretches = b.stretches[:0]
		for user := block.First; user < block.End; user++ {
			b.values = mark(&b.state, user, b.values[:0])
			for event, value := range b.values {
				if event+1 == len(b.values) || b.values[event+1] != value {
					b.stretches = append(b.stretches, stretch[V]{int32(event + 1), value})
				}
			}
			firsts = append(firsts, int32(len(b.stretches)))
		}
		m.pages[block.Index] = page[V]{firsts, slices.Clone(b.stretches)}
	})
	return m
}

func (m *Marks[V]) of(user int) []stretch[V] {
	p, i := &m.pages[user>>m.shift], user&(1<<m.shift-1)
	return p.all[p.firsts[i]:p.firsts[i+1]]
}

// from returns a user's stretches from the one that has an event.
func (m *Marks[V]) from(user, event int) []stretch[V] {
	stretches := m.of(user)
	for end := len(stretches) - 1; end > 0; {
		if middle := end / 2; int(stretches[middle].end) <= event {
			stretches, end = stretches[middle+1:], end-middle-1
		} else {
			end = middle
		}
	}
	return stretches
}

// At returns an event's value.
func (m *Marks[V]) At(user, event int) V { return m.from(user, event)[0].value }

// Index returns the first of a user's events from one up to another that has a value, or −1.
func (m *Marks[V]) Index(user, first, end int, value V) int {
	for _, s := range m.from(user, first) {
		if first >= end {
			break
		} else if s.value == value {
			return first
		}
		first = int(s.end)
	}
	return -1
}

// Append appends the values of a user's events before one.
func (m *Marks[V]) Append(values []V, user, end int) []V {
	event := 0
	for _, s := range m.of(user) {
		for ; event < min(int(s.end), end); event++ {
			values = append(values, s.value)
		}
	}
	return values
}

// Any reports whether some event's value passes a test.
func (m *Marks[V]) Any(test func(V) bool) bool {
	return slices.ContainsFunc(m.pages, func(p page[V]) bool {
		return slices.ContainsFunc(p.all, func(s stretch[V]) bool { return test(s.value) })
	})
}
