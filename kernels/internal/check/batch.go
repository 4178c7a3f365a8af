package check

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/mask"
)

const scheduling = "AppendSchedule"

// Capacity checks the bounds of a schedule.
func Capacity(capacity kernels.Capacity) error {
	c := checker{op: scheduling}
	c.capacity(&capacity)
	return c.err
}

func (c *checker) capacity(capacity *kernels.Capacity) {
	c.size("Capacity.Sequences", capacity.Sequences)
	c.size("Capacity.Queries", capacity.Queries)
	c.size("Capacity.Keys", capacity.Keys)
	c.size("Capacity.Longest", capacity.Longest)
	c.size("Capacity.LongestQueries", capacity.LongestQueries)
	c.size("Capacity.Spans", capacity.Spans)
	c.size("Capacity.CacheRows", capacity.CacheRows)
	c.size("Capacity.PageSize", capacity.PageSize)
	c.size("Capacity.Pages", capacity.Pages)
	switch {
	case capacity.Spans*capacity.Queries >= mask.Far:
		c.fail("Capacity.Spans", "is %d for each of %d queries, want fewer than 2³⁰ in all", capacity.Spans, capacity.Queries)
	case capacity.CacheRows == 0:
		if capacity.PageSize != 0 || capacity.Pages != 0 {
			c.fail("Capacity.PageSize and Capacity.Pages", "must not be given without a cache: CacheRows is 0")
		}
	case capacity.PageSize == 0 || capacity.CacheRows%capacity.PageSize != 0:
		c.fail("Capacity.PageSize", "is %d, which does not divide the %d CacheRows", capacity.PageSize, capacity.CacheRows)
	case capacity.Longest == 0:
		c.fail("Capacity.Longest", "is 0, but a cache needs a bound")
	case capacity.Backward:
		c.fail("Capacity.Backward", "must not be set with a cache, which has no gradients")
	}
}

func (c *checker) size(field string, size int) {
	if size < 0 || size >= mask.Far {
		c.fail(field, "is %d, want 0 to 2³⁰ − 1", size)
	}
}

// Batch checks that a batch is consistent, and within a capacity that is itself valid.
func Batch(capacity kernels.Capacity, batch *kernels.Batch) error {
	c := checker{op: scheduling}
	c.capacity(&capacity)
	count := mask.Count(batch)
	if count > capacity.Sequences {
		c.fail("Queries.Offsets", "hold %d sequences, past Capacity.Sequences, %d", count, capacity.Sequences)
	}
	c.offsets("Queries.Offsets", batch.Queries.Offsets, count, "Capacity.Queries", capacity.Queries)
	c.lengths("Queries.Lengths", &batch.Queries, count)
	if batch.Keys.Offsets != nil {
		c.offsets("Keys.Offsets", batch.Keys.Offsets, count, "Capacity.Keys", capacity.Keys)
		c.lengths("Keys.Lengths", &batch.Keys, count)
	} else if batch.Keys.Lengths != nil {
		c.fail("Keys.Lengths", "must not be given without Keys.Offsets")
	} else if capacity.Keys < capacity.Queries {
		c.offsets("Queries.Offsets, which the keys share,", batch.Queries.Offsets, count, "Capacity.Keys", capacity.Keys)
	}
	c.pages(&capacity, &batch.Pages, count)
	c.mask(&capacity, batch, count)
	if c.err == nil {
		c.keyCounts(&capacity, batch, count)
	}
	return c.err
}

// offsets checks the bounds of count ranges. A batch of no sequences need not have any.
func (c *checker) offsets(field string, offsets []int32, count int, limitName string, limit int) {
	if c.err != nil || count == 0 && len(offsets) == 0 {
		return
	}
	if len(offsets) != count+1 {
		c.fail(field, "has %d entries, want %d for %d sequences", len(offsets), count+1, count)
		return
	}
	if offsets[0] < 0 {
		c.fail(field, "start at %d, want 0 or more", offsets[0])
	}
	for i, next := range offsets[1:] {
		if next < offsets[i] {
			c.fail(field, "fall from %d to %d at index %d", offsets[i], next, i+1)
			return
		}
	}
	if last := int(offsets[count]); last > limit {
		c.fail(field, "reach %d, past %s, %d", last, limitName, limit)
	}
}

// counts checks a list with a number for each sequence.
func (c *checker) counts(field string, list []int32, count int) {
	if len(list) != count {
		c.fail(field, "has %d entries, want one for each of %d sequences", len(list), count)
	}
	for i, n := range list {
		if n < 0 {
			c.fail(field, "is %d for sequence %d, want 0 or more", n, i)
			return
		}
	}
}

func (c *checker) lengths(field string, slots *kernels.Slots, count int) {
	if slots.Lengths == nil {
		return
	}
	c.counts(field, slots.Lengths, count)
	for i := 0; i < count && c.err == nil; i++ {
		if room := slots.Offsets[i+1] - slots.Offsets[i]; slots.Lengths[i] > room {
			c.fail(field, "is %d for sequence %d, past the %d rows of its slot", slots.Lengths[i], i, room)
		}
	}
}

func (c *checker) pages(capacity *kernels.Capacity, pages *kernels.Pages, count int) {
	switch {
	case pages.Offsets == nil:
		if len(pages.IDs) > 0 || len(pages.Lengths) > 0 {
			c.fail("Pages.IDs and Pages.Lengths", "must not be given without Pages.Offsets")
		}
		return
	case capacity.CacheRows == 0:
		c.fail("Pages", "must not be given without a cache: Capacity.CacheRows is 0")
	case len(pages.IDs) > capacity.Pages:
		c.fail("Pages.IDs", "list %d pages, past Capacity.Pages, %d", len(pages.IDs), capacity.Pages)
	}
	c.offsets("Pages.Offsets", pages.Offsets, count, "the length of Pages.IDs", len(pages.IDs))
	c.counts("Pages.Lengths", pages.Lengths, count)
	if c.err != nil {
		return
	}
	held := capacity.CacheRows / capacity.PageSize
	for i, id := range pages.IDs {
		if id < 0 || int(id) >= held {
			c.fail("Pages.IDs", "has page %d at index %d, but the cache has %d pages", id, i, held)
			return
		}
	}
	for i, length := range pages.Lengths {
		if room := int(pages.Offsets[i+1]-pages.Offsets[i]) * capacity.PageSize; int(length) > room {
			c.fail("Pages.Lengths", "is %d for sequence %d, past the %d rows of its pages", length, i, room)
			return
		}
	}
}

func (c *checker) mask(capacity *kernels.Capacity, batch *kernels.Batch, count int) {
	m := &batch.Mask
	if w := m.Window; w != nil && min(w.Before, w.After) < kernels.Unbounded {
		c.fail("Mask.Window", "is %+v, want each side to be 0 or more, or Unbounded", *w)
	}
	if m.Contexts != nil {
		c.counts("Mask.Contexts", m.Contexts, count)
	}
	if m.Targets != nil {
		c.counts("Mask.Targets", m.Targets, count)
	}
	if look := m.Lookback; look != nil {
		switch {
		case look.Steps < 0 || look.FullRows < 0:
			c.fail("Mask.Lookback", "is %+v, want 0 or more for each", *look)
		case m.Window != nil:
			c.fail("Mask.Lookback", "excludes Mask.Window")
		case m.TargetGroup > 1:
			c.fail("Mask.Lookback", "excludes Mask.TargetGroup")
		case len(m.Spans) > 0:
			c.fail("Mask.Lookback", "excludes Mask.Spans")
		}
	}
	if m.TopLeft {
		c.topLeft(batch)
	}
	c.size("Mask.TargetGroup", m.TargetGroup)
	if m.TargetGroup > 1 && m.Targets == nil {
		c.fail("Mask.TargetGroup", "must not be given without Mask.Targets")
	}
	if len(m.Spans) > 0 && c.err == nil {
		c.spans(batch, count)
	}
	if c.err == nil && mask.SpansPerQuery(batch) > capacity.Spans {
		c.fail("Mask", "needs %d spans a query, past Capacity.Spans, %d", mask.SpansPerQuery(batch), capacity.Spans)
	}
}

func (c *checker) topLeft(batch *kernels.Batch) {
	switch m := &batch.Mask; {
	case m.Contexts != nil:
		c.fail("Mask.TopLeft", "excludes Mask.Contexts")
	case m.Targets != nil:
		c.fail("Mask.TopLeft", "excludes Mask.Targets")
	case m.Lookback != nil:
		c.fail("Mask.TopLeft", "excludes Mask.Lookback")
	case batch.Pages.Offsets != nil:
		c.fail("Mask.TopLeft", "excludes Pages")
	}
}

func (c *checker) spans(batch *kernels.Batch, count int) {
	m, rows := &batch.Mask, 0
	if len(batch.Queries.Offsets) > 0 {
		rows = int(batch.Queries.Offsets[count])
	}
	switch {
	case m.Contexts != nil:
		c.fail("Mask.Spans", "exclude Mask.Contexts")
	case m.Targets != nil:
		c.fail("Mask.Spans", "exclude Mask.Targets")
	case rows == 0 || len(m.Spans)%rows != 0:
		c.fail("Mask.Spans", "has %d entries, want the same number for each of %d rows", len(m.Spans), rows)
	}
}

// keyCounts checks each sequence against what bounds it, and its keys against what they must hold.
func (c *checker) keyCounts(capacity *kernels.Capacity, batch *kernels.Batch, count int) {
	m := &batch.Mask
	if capacity.Longest == 0 && capacity.LongestQueries == 0 && m.Contexts == nil && m.Targets == nil {
		return
	}
	for i := range count {
		sequence := mask.Of(batch, i)
		keys, contexts, targets := sequence.KeyCount(), 0, 0
		if m.Contexts != nil {
			contexts = int(m.Contexts[i])
		}
		if m.Targets != nil {
			targets = int(m.Targets[i])
		}
		if capacity.Longest > 0 && keys > capacity.Longest {
			c.fail("Keys", "of sequence %d are %d, past Capacity.Longest, %d", i, keys, capacity.Longest)
			return
		}
		if queries := sequence.Queries.Len(); m.TopLeft && queries > capacity.Longest {
			c.fail("Queries", "of sequence %d are %d, past Capacity.Longest, %d, which bounds them with Mask.TopLeft", i, queries, capacity.Longest)
			return
		}
		if queries := sequence.Queries.Len(); capacity.LongestQueries > 0 && queries > capacity.LongestQueries {
			c.fail("Queries", "of sequence %d are %d, past Capacity.LongestQueries, %d", i, queries, capacity.LongestQueries)
			return
		}
		if contexts+targets > keys {
			c.fail("Mask.Contexts and Mask.Targets", "are %d and %d for sequence %d, which has only %d keys", contexts, targets, i, keys)
			return
		}
	}
}
