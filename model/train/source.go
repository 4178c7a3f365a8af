package train

import (
	"iter"
	"math/rand/v2"
)

// source gives a trainer its batches. The same random numbers give the same
// epoch, so a run resumes from no more than an epoch and a step.
type source interface {
	// steps is how many batches of a size an epoch has.
	steps(size int) int
	// epoch yields them in a shuffled order, from one on.
	epoch(order *rand.Rand, size, from int) iter.Seq[[]example]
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
