// Package blend adds to a network's score what a cosine cannot say:
//
//	score = Sequence × cosine + trend(item) + history(user, item)
//
// The trend term reads how often everyone had the item lately, and the history term how often and when this
// user did. Their weights are fitted on events that the network has not been trained on, where it is not over-confident.
package blend

// Blend is what a model holds besides its network. It never changes.
type Blend struct {
	Counts Counts
	// Keep serves lists that may hold the user's own items, and Drop those that may not.
	// Fallback has only a trend term, for users with no known item.
	Keep, Drop, Fallback Fit
	// Daily says that the fits are for a user's next day, and not for the next event.
	Daily bool
	// Acted says that the history term reads actions.
	Acted bool
}

// Fit is one set of weights, with what is needed to bring it up to date.
type Fit struct {
	Served Weights // Fitted, or a step from it towards a rule
	Fitted Weights
	Cases  float64   // that Fitted rests on
	Merits []float64 // of each of the choices: its NDCG@10, as a fading sum over targets
	Choice string    // what Served is, in words
}

// New returns a blend that has counted nothing, with weights that suit most logs.
func New(temperature float32) *Blend {
	start := func(use use) Fit {
		w := prior(use, temperature)
		return Fit{Served: w, Fitted: w, Choice: "unfitted"}
	}
	return &Blend{Keep: start(keeping), Drop: start(dropping), Fallback: start(fallingBack)}
}

// Counting returns the blend with more events in its counts, as [Counts.Add] takes them.
func (b Blend) Counting(items int, sources []int32, events Events) *Blend {
	b.Counts = b.Counts.Add(items, sources, events)
	return &b
}

// use is the kind of list that a fit is for.
type use int

const (
	keeping use = iota
	dropping
	fallingBack
	uses
)

func (b *Blend) fits() [uses]*Fit { return [...]*Fit{&b.Keep, &b.Drop, &b.Fallback} }
