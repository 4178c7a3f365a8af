package model

import (
	"sync"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/features"
)

// workspace is the memory of one call. It is kept for the next, since fresh memory is slow to write.
type workspace struct {
	queries []engine.Query // all zero between calls
	replies []Reply        // likewise
	starts  []int          // of each query's ids in the others
	items   []int32
	times   []int64
	actions []int32 // in a model that reads them
	// The same capacity again, in a model with a blend.
	termItems        []int32
	terms, ownScores []float32

	appended []features.Candidate // for all of a ranker's queries
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// layOut gives each request that is not refused its allow list and capacity for its ids.
// One core does this while the device waits, so the rest is left to preprocess.
func (c *call) layOut() {
	c.queries, c.replies, c.starts = number.Resized(c.queries, len(c.requests)), number.Resized(c.replies, len(c.requests)), append(c.starts[:0], 0)
	ids, candidates := 0, 0
	for i := range c.requests {
		request := &c.requests[i]
		if err := request.checkSizes(); err != nil {
			c.replies[i].Err = err
		} else {
			ids, candidates = ids+len(request.History)+len(request.Exclude)+len(request.Candidates), candidates+len(request.Candidates)
			if request.Allow != nil {
				c.queries[i].Mask, c.replies[i].Unknown = c.allowed.find(request.Allow, c.Vocabulary)
			}
		}
		c.starts = append(c.starts, ids)
	}
	c.items, c.times = number.Resized(c.items, ids), number.Resized(c.times, ids)
	if c.Schema != nil || c.Actions != nil {
		c.actions = number.Resized(c.actions, ids)
	}
	if c.Schema != nil {
		c.appended = number.Resized(c.appended, candidates)
	}
	if c.blend != nil {
		c.termItems, c.terms, c.ownScores = number.Resized(c.termItems, ids), number.Resized(c.terms, ids), number.Resized(c.ownScores, ids)
	}
}
