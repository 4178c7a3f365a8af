package attention

import (
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// masking describes a mask for any batch. The zero masking hides nothing.
type masking struct {
	causal, topLeft   bool
	window            *kernels.Window
	contexts, targets int // of the first sequence, if it has room; the others draw up to so many
	group             int
	spans             int // a row
	spanStyle         spanStyle
	lookback          *kernels.Lookback
}

var causal = masking{causal: true}

func window(before, after int) *kernels.Window { return &kernels.Window{Before: before, After: after} }

func lookback(steps, fullRows int) *kernels.Lookback {
	return &kernels.Lookback{Steps: steps, FullRows: fullRows}
}

type spanStyle string

const (
	scatteredSpans spanStyle = "scattered" // each row draws its own, so every tile is partial
	tiledSpans     spanStyle = "tiled"     // runs of rows share theirs, so tiles are hidden and full too
	lateSpans      spanStyle = "late"      // no row sees the first 128 keys, and some see none
	stripedSpans   spanStyle = "striped"   // tiles of rows take turns to see two stretches of keys
)

func (m masking) String() string {
	name := rig.Flags(fmt.Sprint("spans", m.spans, m.spanStyle), m.spans > 0, fmt.Sprint("contexts", m.contexts), m.contexts > 0,
		fmt.Sprint("targets", m.targets), m.targets > 0, fmt.Sprint("groups", m.group), m.group > 0, "causal", m.causal, "topLeft", m.topLeft)
	if m.window != nil {
		name = fmt.Sprintf(",window%d_%d%s", m.window.Before, m.window.After, name)
	}
	if m.lookback != nil {
		name = fmt.Sprintf(",lookback%d_%d%s", m.lookback.Steps, m.lookback.FullRows, name)
	}
	if name == "" {
		return "none"
	}
	return name[1:]
}

// draw makes the mask for a batch that has none yet.
func (m masking) draw(r *rig.Rig, batch kernels.Batch) kernels.Mask {
	mask := kernels.Mask{Causal: m.causal, TopLeft: m.topLeft, Window: m.window, TargetGroup: m.group, Lookback: m.lookback}
	sequences := reference.Sequences(batch)
	if m.spans > 0 {
		mask.Spans = make([]kernels.Span, m.spans*rig.LastOffset(batch.Queries))
	}
	for _, s := range sequences {
		contexts, targets := m.contexts, m.targets
		if s.Index > 0 {
			contexts, targets = r.Random.IntN(contexts+1), r.Random.IntN(targets+1)
		}
		targets = min(targets, s.Keys)
		if m.contexts > 0 {
			mask.Contexts = append(mask.Contexts, int32(min(contexts, s.Keys-targets)))
		}
		if m.targets > 0 {
			mask.Targets = append(mask.Targets, int32(targets))
		}
		m.drawSpans(r, mask.Spans[s.FirstQuery*m.spans:][:s.Queries*m.spans], s.Keys)
	}
	return mask
}

func (m masking) drawSpans(r *rig.Rig, spans []kernels.Span, keys int) {
	const tile, run = 64, 160 // a run holds two whole tiles of queries, or one and parts of others
	for i := range spans {
		row, start, length := i/m.spans, r.Random.IntN(keys+2), r.Random.IntN(2*keys/m.spans+2)
		switch {
		case m.spanStyle == lateSpans && row%7 == 3:
			length = 0
		case m.spanStyle == lateSpans:
			start, length = 128+row%3, math.MaxInt32-130
		case m.spanStyle == stripedSpans:
			start, length = row/tile%2*3*tile, 3*tile
		case m.spanStyle == tiledSpans && row%run > 0:
			spans[i] = spans[i-m.spans]
			continue
		case m.spanStyle == tiledSpans:
			start, length = r.Random.IntN(keys/tile+1)*tile, (1+r.Random.IntN(2))*tile+r.Random.IntN(3)-1
		}
		spans[i] = kernels.Span{Start: int32(start), End: int32(start + length)}
	}
}

// paging describes a cache. The zero paging stands for none.
type paging struct {
	size   int
	cached []int // keys of each sequence; the batch has the zero Pages if this is nil
	// interleaved is FBGEMM's arrangement. Pages of K and V alternate in one tensor, and
	// K and V have a row for each query, of which only a sequence's last ones count.
	interleaved bool
	shared      bool // all sequences start with the same page
}

func (p paging) String() string {
	return rig.Flags(fmt.Sprint("page", p.size), p.size > 0, "interleaved", p.interleaved, "sharedPage", p.shared)
}

// draw deals out shuffled pages, and leaves some unlisted. Each sequence lists spare pages beyond its keys.
func (p paging) draw(r *rig.Rig, spare int) (pages kernels.Pages, cacheRows int) {
	const unlisted = 3
	total, step := unlisted, 1
	for _, keys := range p.cached {
		total += (keys+p.size-1)/p.size + spare
	}
	if p.interleaved {
		step = 2
	}
	free := r.Random.Perm(total)
	if p.cached != nil {
		pages.Offsets = []int32{0}
	}
	for _, keys := range p.cached {
		for page := range (keys+p.size-1)/p.size + spare {
			id := int32(step * free[len(pages.IDs)])
			if p.shared && page == 0 && len(pages.IDs) > 0 {
				id = pages.IDs[0]
			}
			pages.IDs = append(pages.IDs, id)
		}
		pages.Offsets, pages.Lengths = append(pages.Offsets, int32(len(pages.IDs))), append(pages.Lengths, int32(keys))
	}
	return pages, (step*(total-1) + 1) * p.size
}

// tails gives each sequence the last rows of its slot among the queries.
func tails(queries kernels.Slots, lengths []int) kernels.Slots {
	var s kernels.Slots
	for i, length := range lengths {
		s.Offsets, s.Lengths = append(s.Offsets, queries.Offsets[i+1]-int32(length)), append(s.Lengths, int32(length))
	}
	s.Offsets = append(s.Offsets, int32(rig.LastOffset(queries)))
	return s
}

func keySlots(batch kernels.Batch) kernels.Slots {
	if batch.Keys.Offsets == nil {
		return batch.Queries
	}
	return batch.Keys
}

func (c attentionCase) drawBatch(r *rig.Rig) (batch kernels.Batch, cacheRows int) {
	batch.Queries = rig.Slots(c.lengths, c.lead, c.slack)
	if c.paging.interleaved {
		batch.Keys = tails(batch.Queries, c.keys)
	} else if c.keys != nil {
		batch.Keys = rig.Slots(c.keys, 2*c.lead, 2*c.slack)
	}
	if c.paging.size > 0 {
		batch.Pages, cacheRows = c.paging.draw(r, min(c.slack, 1))
	}
	batch.Mask = c.mask.draw(r, batch)
	if c.paging.interleaved {
		batch.Mask.Targets = batch.Keys.Lengths
	}
	return batch, cacheRows
}

// capacityFor is the least that takes the batch and the dead rows, unless the case is roomy.
func (c attentionCase) capacityFor(batch kernels.Batch, cacheRows int) kernels.Capacity {
	sequences, m := reference.Sequences(batch), batch.Mask
	capacity := kernels.Capacity{
		Sequences: len(sequences), Queries: rig.LastOffset(batch.Queries) + c.dead, Keys: rig.LastOffset(keySlots(batch)) + c.dead,
		Spans: len(m.Spans) / max(rig.LastOffset(batch.Queries), 1), CacheRows: cacheRows, PageSize: c.paging.size, Pages: len(batch.Pages.IDs),
	}
	if m.Contexts != nil || m.Targets != nil || m.Lookback != nil {
		capacity.Spans = 2
	}
	if cacheRows > 0 || c.denseHeads > 0 || c.roomy {
		for _, s := range sequences {
			capacity.Longest = max(capacity.Longest, s.Keys, s.Position(s.Queries), 1)
			capacity.LongestQueries = max(capacity.LongestQueries, s.Queries)
		}
	}
	if cacheRows > 0 && (c.roomy || capacity.Pages == 0) {
		capacity.Pages += 5
	}
	if c.roomy {
		capacity.Sequences, capacity.Longest, capacity.Spans = capacity.Sequences+2, capacity.Longest+21, max(capacity.Spans+1, 2)
	}
	return capacity
}

// decoyBatch fills a capacity as far as it can, under a mask of another kind than the given one.
func decoyBatch(capacity kernels.Capacity, unlike kernels.Mask) kernels.Batch {
	count := max(capacity.Sequences, 1)
	queries, keys := min(capacity.Queries/count, 2048), min(capacity.Keys/count, 2048)
	if capacity.LongestQueries > 0 {
		queries = min(queries, capacity.LongestQueries)
	}
	if capacity.Longest > 0 {
		keys = min(keys, capacity.Longest)
	}
	each := func(length int) kernels.Slots {
		return rig.Slots(slices.Repeat([]int{length}, capacity.Sequences), 0, 0)
	}
	batch := kernels.Batch{Queries: each(queries), Keys: each(keys), Mask: kernels.Mask{Causal: !unlike.Causal}}
	if capacity.Spans >= 2 && unlike.Targets == nil {
		batch.Mask.Targets = slices.Repeat([]int32{int32(keys / 2)}, capacity.Sequences)
	}
	if capacity.CacheRows > 0 && capacity.Pages >= count {
		cached := min(capacity.PageSize, capacity.Longest-keys)
		batch.Pages = kernels.Pages{Offsets: each(1).Offsets, IDs: make([]int32, count), Lengths: slices.Repeat([]int32{int32(cached)}, count)}
	}
	return batch
}

func uploadSchedule(r *rig.Rig, capacity kernels.Capacity, batch kernels.Batch) kernels.Schedule {
	length := r.Device.ScheduleLen(capacity)
	plan := func(batch kernels.Batch) []int32 {
		words, err := r.Device.AppendSchedule(nil, capacity, batch)
		if r.OK(err) && len(words) > length {
			r.OK(fmt.Errorf("AppendSchedule gave %d elements, but ScheduleLen is %d", len(words), length))
		}
		return words
	}
	words := rig.Integers(r, "Schedule", kernels.I32, length, plan(batch))
	if r.Variant.Replayed {
		if other := plan(decoyBatch(capacity, batch.Mask)); !r.Stopped {
			rig.Decoy(r, words, other...)
		}
	}
	// A recorded launch must do with the lists that it asked for.
	r.Recorded = func() { rig.Replace(r, words, plan(batch)) }
	return kernels.Schedule{Capacity: capacity, Words: words, Needs: &batch.Only}
}
