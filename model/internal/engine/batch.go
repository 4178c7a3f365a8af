package engine

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
)

// Queries run in batches, so that memory is bounded. One query is never cut.
const (
	gpuBatchRows  = 1 << 16
	cpuBatchRows  = 1 << 13
	batchElements = 1 << 27 // in the widest activation
	batchQueries  = 1 << 12
	batchIDs      = 1 << 22 // of results, of exclusions, of terms and of masks' words
	// exactTop is the largest k that has a plan of its own.
	exactTop = 16
)

func batchRows(network *arch.Network, info kernels.Info) int {
	rows := gpuBatchRows
	if onHost(info) {
		rows = cpuBatchRows
	}
	return min(rows, batchElements/graph.Capacity(network.WidestRow()))
}

// load is the capacity that some queries need in a plan.
type load struct {
	rows, excluded, terms, boosts, candidates, top int
	apart                                          bool
}

// batch is the queries of one run of a plan.
type batch struct {
	serial  int64
	version *Version
	edition *edition
	cache   *userCache // nil if its model has none
	mode    Mode
	scoring int
	jobs    []job
	queries []*Query
	masks   []*Mask
	load
	cached bool // whether any query has pages
	reused int  // rows that came from them
	plan   *plan
	err    error
}

// add takes as many of a job's queries as fit, and returns their number.
func (c *batch) add(j job) (taken int) {
	call := j.task.call
	if call.began != c.edition || j.queries[0].Mode != c.mode || j.queries[0].Scoring != c.scoring {
		return 0
	}
	mostMasks, rows := maskCapacity(arch.FirstItemRow+c.version.Vocabulary.Len()), c.version.batchRows
	for _, query := range j.queries {
		count := len(c.queries) + 1
		matched, cacheable := 0, false
		if c.cache != nil {
			matched, cacheable = c.cache.match(query, c.serial)
		}
		more, masks := c.load, c.masks
		more.rows, more.candidates = c.rows+query.Rows()-matched, c.candidates+len(query.Candidates)
		if c.mode == TopKMode || c.mode == RankMode || c.mode == SimilarMode {
			more.excluded, more.terms, more.top = c.excluded+query.excludedCount(), c.terms+query.termCount(), max(c.top, query.Top)
			more.apart = c.apart || query.Apart
			more.boosts, masks = c.boosts+len(query.Boosts), query.newMasks(masks, c.serial)
		}
		if count > 1 && (max(more.rows, more.candidates) > rows || max(more.excluded, more.terms, count*more.top) > batchIDs || len(masks) > mostMasks || count > batchQueries) {
			break
		}
		if cacheable {
			c.cache.claim(query, matched, c.serial)
			c.cached, c.reused = c.cached || query.Kept > 0, c.reused+matched
		}
		for _, mask := range masks[len(c.masks):] {
			mask.batch = c.serial
		}
		c.load, c.masks, c.queries, taken = more, masks, append(c.queries, query), taken+1
	}
	if taken > 0 {
		c.jobs, call.batch = append(c.jobs, job{j.task, j.queries[:taken]}), c
	}
	return taken
}

// key rounds the batch's sizes up. Merged calls come in every size and a plan takes
// milliseconds to make, so what costs little to have spare follows the number of rows.
func (c *batch) key() planKey {
	const rowsPerSequence, spareSequences, idsPerRow = 32, 64, 4
	key := planKey{mode: c.mode, scoring: c.scoring, cached: c.cached, apart: c.apart, Capacity: features.CapacityFor(c.rows, len(c.queries)), top: c.top}
	if len(c.queries) > 1 {
		key.Sequences = max(key.Sequences, min(key.Rows/rowsPerSequence, spareSequences))
	}
	key.excluded = max(graph.Capacity(c.excluded), idsPerRow*key.Rows)
	if c.terms > 0 {
		key.terms = max(graph.Capacity(c.terms), idsPerRow*key.Rows)
	}
	if key.masked = len(c.masks) > 0; c.boosts > 0 {
		key.boosts = MaxBoosts * key.Sequences
	}
	key.candidates = features.CapacityFor(c.candidates, 1).Rows
	if c.top > exactTop {
		key.top = min(graph.Capacity(c.top), c.version.Vocabulary.Len())
	}
	return key
}
