package train

import (
	"iter"
	"math/rand/v2"
	"time"

	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/internal/spread"
)

// source gives a trainer its batches. The same random numbers give the same
// epoch, so a run resumes from no more than an epoch and a step.
type source interface {
	// steps is how many batches of a size an epoch has.
	steps(size int) int
	// epoch yields them in a shuffled order, from one on.
	epoch(order *rand.Rand, size, from int) iter.Seq[[]example]
	// close frees any temporary files.
	close()
}

// census counts the events that a run learns.
type census struct {
	counts      []int64 // of each item's predicted events
	ofAnyAction []int64 // of all of its events, if those are more
	users       int     // who have an example
	events      int
	predicted   int  // of those: the ones whose action the model predicts
	withContext bool // whether the log has other events too
}

func newCensus(items int, actions logActions) census {
	c := census{counts: spill.OnHeap[int64](items)}
	if !actions.PredictsAll() {
		c.ofAnyAction = spill.OnHeap[int64](items)
	}
	return c
}

// count adds a history's fresh events.
func (c *census) count(h timeline, actions logActions) {
	if h.fresh == nil && c.ofAnyAction == nil { // the usual case, in which the waits for memory overlap
		for _, item := range h.Items {
			c.counts[item]++
		}
		c.events, c.predicted = c.events+len(h.Items), c.predicted+len(h.Items)
		return
	}
	for event, item := range h.Items {
		if !h.isFresh(event) {
			continue
		}
		if c.events++; actions.of(h.History, event).Predicted {
			c.counts[item]++
			c.predicted++
		}
		if c.ofAnyAction != nil {
			c.ofAnyAction[item]++
		}
	}
}

func (c *census) add(other census) {
	spread.Ranges(len(c.counts), time.Duration(len(c.counts)), func(first, end int) {
		for item := first; item < end; item++ {
			if c.counts[item] += other.counts[item]; other.ofAnyAction != nil {
				c.ofAnyAction[item] += other.ofAnyAction[item]
			}
		}
	})
	c.users, c.events, c.predicted, c.withContext = c.users+other.users, c.events+other.events, c.predicted+other.predicted, c.withContext || other.withContext
}

// setSource frees the one before.
func (t *Trainer) setSource(next source) {
	if t.source != nil {
		t.source.close()
	}
	t.source = next
}
