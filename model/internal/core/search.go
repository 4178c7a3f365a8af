package core

import (
	"context"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
)

// A large call runs in chunks, so that its memory is bounded. One query is never cut.
const (
	gpuChunkRows  = 1 << 16
	cpuChunkRows  = 1 << 13
	chunkElements = 1 << 27 // in the widest activation
	chunkQueries  = 1 << 12
	chunkIDs      = 1 << 22 // of results, and of exclusions
	// exactTop is the largest k that has a plan of its own.
	exactTop = 16
)

func chunkRows(c arch.Config, info kernels.Info) int {
	rows := gpuChunkRows
	if info.ID == "cpu" {
		rows = cpuChunkRows
	}
	return min(rows, chunkElements/graph.Capacity(max(c.Dim, 4*c.Heads*c.HeadSize)))
}

// Query is one user's search of the catalogue. Items are numbered from 0.
type Query struct {
	batch.Sequence         // from 1 to MaxLen events
	Excluded       []int32 // in any order
	Allowed        []int32 // nil for all; else rising, without repeats
	Top            int     // for TopK: from 1 to the number of items
	Target         int32   // for Rank
}

// TopK finds each query's best items. It calls found for one query after another,
// with slices that are valid only during the call.
func (e *Engine) TopK(ctx context.Context, queries []Query, found func(query int, items []int32, scores []float32)) error {
	return e.search(ctx, topKMode, queries, func(plan *searchPlan, row, query int) {
		ids := graph.Row[int32](plan.Plan, plan.ids, row)
		count := 0
		for ; count < queries[query].Top && ids[count] >= 0; count++ {
			ids[count] -= arch.FirstItemRow
		}
		found(query, ids[:count], graph.Row[float32](plan.Plan, plan.scores, row)[:count])
	})
}

// Rank returns the place, from 1, of each query's target, or 0 where it is not eligible.
func (e *Engine) Rank(ctx context.Context, queries []Query) ([]int32, error) {
	ranks := make([]int32, len(queries))
	return ranks, e.search(ctx, rankMode, queries, func(plan *searchPlan, row, query int) {
		ranks[query] = graph.Row[int32](plan.Plan, plan.ranks, 0)[row]
	})
}

// chunk is some consecutive queries, and the plan that answers them.
type chunk struct {
	plan       *searchPlan
	first, end int
}

// search packs each chunk, and collects the one before, while the device runs.
func (e *Engine) search(ctx context.Context, mode searchMode, queries []Query, collect func(plan *searchPlan, row, query int)) error {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.closed {
		return ErrClosed
	}
	var running chunk
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		next, err := e.prepare(mode, queries, running.end)
		if err == nil && running.plan != nil {
			err = running.plan.Download()
		}
		if err == nil && next.plan != nil {
			err = next.plan.Start()
		}
		if err != nil {
			return err
		}
		for query := running.first; query < running.end; query++ {
			collect(running.plan, query-running.first, query)
		}
		if running = next; running.plan == nil {
			return nil
		}
	}
}

// prepare fills the plan of the chunk that starts at first. Past the last query there is no plan.
func (e *Engine) prepare(mode searchMode, queries []Query, first int) (chunk, error) {
	items := e.contents.Vocabulary.Len()
	var rows, excluded, top, count int
	for i := range queries[first:] {
		query := &queries[first+i]
		moreRows, moreExcluded, moreTop := rows+len(query.Items), excluded+query.exclusions(items), max(top, query.Top)
		if count > 0 && (moreRows > e.chunkRows || moreExcluded > chunkIDs || (count+1)*moreTop > chunkIDs || count == chunkQueries) {
			break
		}
		rows, excluded, top, count = moreRows, moreExcluded, moreTop, count+1
	}
	if count == 0 {
		return chunk{}, nil
	}
	if top > exactTop {
		top = min(graph.Capacity(top), items)
	}
	capacity := batch.CapacityFor(rows, count)
	plan, err := e.plans.Get(searchKey{mode, capacity, max(graph.Capacity(excluded), capacity.Rows), top}, e.newSearchPlan)
	if err != nil {
		return chunk{}, err
	}
	return chunk{plan, first, first + count}, plan.fill(e.lease.Device, queries[first:first+count], items)
}

// exclusions is the number of ids that writeExclusions writes.
func (q *Query) exclusions(items int) int {
	if q.Allowed == nil {
		return len(q.Excluded)
	}
	return len(q.Excluded) + items - len(q.Allowed)
}

func (q *Query) writeExclusions(rows []int32, items int) {
	batch.TableRows(rows, q.Excluded)
	if q.Allowed == nil {
		return
	}
	rest, allowed := rows[len(q.Excluded):], q.Allowed
	for item := range int32(items) {
		if len(allowed) > 0 && allowed[0] == item {
			allowed = allowed[1:]
		} else {
			rest[0], rest = item+arch.FirstItemRow, rest[1:]
		}
	}
}
