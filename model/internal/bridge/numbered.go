package bridge

import "github.com/transducer/transducer/model/internal/vocab"

// Numbered spares a request the look-ups of ids, which for a whole log take the host longer than a GPU takes over the rest.
// It has no effect on a model with another vocabulary.
type Numbered struct {
	Vocabulary *vocab.Vocabulary
	History    []int32 // the items of the request's, which is in order and has no unknown one
	// With WantsList, what a search finds goes to List, and the reply has no items. A fallback stays in the reply.
	WantsList bool
	List      []int32
}

// Number gives a *model.Request that.
var Number func(request any, numbered *Numbered)
