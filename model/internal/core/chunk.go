package core

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
)

// Queries run in chunks, so that memory is bounded. One query is never cut.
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
	if onHost(info) {
		rows = cpuChunkRows
	}
	return min(rows, chunkElements/graph.Capacity(arch.WidestRow(c)))
}

// load is the room that some queries need in a plan.
type load struct{ rows, excluded, candidates, top int }

// chunk is the queries of one run of a plan.
type chunk struct {
	serial  int64
	version *Version
	cache   *userCache // nil if its model has none
	mode    Mode
	jobs    []job
	queries []*Query
	load
	cached bool // whether any query has pages
	reused int  // rows that came from them
	plan   *plan
	err    error
}

// add takes as many of a job's queries as fit, and returns their number.
func (c *chunk) add(j job) (taken int) {
	call := j.task.call
	if call.Version != c.version || j.queries[0].Mode != c.mode {
		return 0
	}
	items, rows := c.version.Contents.Vocabulary.Len(), c.version.chunkRows
	for _, query := range j.queries {
		count := len(c.queries) + 1
		matched, cacheable := 0, false
		if c.cache != nil {
			matched, cacheable = c.cache.match(query, c.serial)
		}
		more := load{c.rows + query.Rows() - matched, c.excluded, c.candidates + len(query.Candidates), c.top}
		if c.mode == TopKMode || c.mode == RankMode {
			more.excluded, more.top = c.excluded+query.exclusions(items), max(c.top, query.Top)
		}
		if count > 1 && (max(more.rows, more.candidates) > rows || max(more.excluded, count*more.top) > chunkIDs || count > chunkQueries) {
			break
		}
		if cacheable {
			c.cache.claim(query, matched, c.serial)
			c.cached, c.reused = c.cached || query.Kept > 0, c.reused+matched
		}
		c.load, c.queries, taken = more, append(c.queries, query), taken+1
	}
	if taken > 0 {
		c.jobs, call.chunk = append(c.jobs, job{j.task, j.queries[:taken]}), c
	}
	return taken
}

// key rounds the chunk's sizes up. Merged calls come in every size and a plan takes
// milliseconds to make, so what costs little to have spare follows the number of rows.
func (c *chunk) key() planKey {
	const rowsPerSequence, spareSequences, excludedPerRow = 32, 64, 4
	key := planKey{mode: c.mode, cached: c.cached, Capacity: batch.CapacityFor(c.rows, len(c.queries)), top: c.top}
	if len(c.queries) > 1 {
		key.Sequences = max(key.Sequences, min(key.Rows/rowsPerSequence, spareSequences))
	}
	key.excluded = max(graph.Capacity(c.excluded), excludedPerRow*key.Rows)
	key.candidates = batch.CapacityFor(c.candidates, 1).Rows
	if c.top > exactTop {
		key.top = min(graph.Capacity(c.top), c.version.Contents.Vocabulary.Len())
	}
	return key
}
