package model

import (
	"fmt"
	"time"

	"github.com/transducer/transducer/model/internal/bridge"
	"github.com/transducer/transducer/model/internal/engine"
)

// DefaultTop is how many items a request gets if it does not say.
const DefaultTop = 10

const (
	// maxListLen bounds a request's history, and its lists of excluded and allowed items.
	maxListLen = 1 << 22
	// maxSeconds bounds a time's distance from 1970. It is the year 5138, and as
	// milliseconds only 1973, so a time in a finer unit is past it.
	maxSeconds = 100_000_000_000
)

// Event is one thing that a user did.
type Event struct {
	Item   string
	Time   time.Time // of all events of a history, or of none
	Action string    // what the user did, such as "click"; a model that was trained with actions reads it
}

// Request asks about one user. Zero values are the defaults.
type Request struct {
	User string // echoed in the reply, and the key of the cache
	// History is all that the user did. Timed events are put in order of time, ties
	// as given; others are oldest first. The model reads the newest MaxLen that it knows.
	History []Event
	Now     time.Time // by default the time of the last known event or, if later, of the newest that the blend has counted

	Items []string // for Similar, in place of a history: one item, or a basket

	// For Recommend and, but for Seen, Similar.
	Top     int // by default DefaultTop
	Exclude []string
	Allow   []string // nil allows every item, and an empty list none
	Seen    Seen     // by default the model's

	// Rules over the attributes in the model's catalogue, for Recommend and Similar. Score applies the boosts.
	Where     string // a condition that items must meet, such as "in_stock && price < 20"
	Boost     []Boost
	Diversify Diversify

	// Explain asks Recommend and Score for the Terms of each item's score.
	Explain bool

	Candidates []string          // for Score
	Context    map[string]string // for a ranker that was trained with contexts: the value of each, if it is known
	Ignored    []string          // the fields that ParseRequest had no use for, echoed in the reply

	numbered *bridge.Numbered // evaluation's
}

// Scored is a recommended item, or a candidate.
type Scored struct {
	Item, Label string
	Score       float32 // the sum of its Terms, which without a blend is a cosine; a ranker's first task; 0 in a fallback
	Unscored    bool    // it is a candidate that the model does not know
	Terms       *Terms  // if the request asked to Explain
}

// Terms are the parts whose sum is an item's score.
type Terms struct {
	Sequence float32 // from the network
	Trend    float32 // from how often everyone had the item lately
	History  float32 // from how often and when this user had it
	Boost    float32 // from the request's boosts
	Ranker   float32 // from the ranker of a [Chain]
}

// Reply answers a Request.
type Reply struct {
	User    string
	Model   string               // the ID of the model that answered
	Ranker  string               // that of the ranker, if a [Chain]'s reordered the items
	Items   []Scored             // from Recommend, the best first; from Score, in the candidates' order
	Tasks   map[string][]float32 // from a ranker: for each task, its prediction for each of Items
	Vector  []float32            // from Embed
	Unknown []string             // items of the history, candidates and allow list that the model does not know
	Ignored []string             // fields of the request that had no effect
	// Fallback is "trending" or, without a blend, "popular" if no item of the history is known: Items are then those.
	Fallback string
	// Err says why the request was refused. Line, which is the caller's to set, is encoded only with it.
	Err  error
	Line int

	rank int32     // evaluation's
	now  time.Time // the request's as the model took it, for a chain
}

// checkSizes refuses what is out of range before any work is done on a request.
func (r *Request) checkSizes() error {
	if r.Top < 0 {
		return fieldf("top", "%d is negative", r.Top)
	}
	for i, length := range [...]int{len(r.History), len(r.Exclude), len(r.Allow)} {
		if length > maxListLen {
			return fieldf([...]string{"history", "exclude", "allow"}[i], "it has %d entries, and the limit is %d", length, maxListLen)
		}
	}
	if len(r.Candidates) > engine.MaxCandidates {
		return fieldf("candidates", "it has %d entries, and the limit is %d", len(r.Candidates), engine.MaxCandidates)
	}
	if len(r.Items) > maxBasket {
		return fieldf("items", "it has %d entries, and the limit is %d", len(r.Items), maxBasket)
	}
	if !r.Now.IsZero() && !plausible(r.Now.Unix()) {
		return implausible("now", r.Now.Unix())
	}
	return r.checkRules()
}

func plausible(seconds int64) bool { return -maxSeconds < seconds && seconds < maxSeconds }

// implausible names the unit that a time is likely to be in.
func implausible(field string, value int64) error {
	unit := "nanoseconds"
	if plausible(value / 1e3) {
		unit = "milliseconds"
	} else if plausible(value / 1e6) {
		unit = "microseconds"
	}
	return fieldf(field, "%d looks like %s, and times are Unix seconds", value, unit)
}

func eventField(index int, name string) string { return fmt.Sprintf("history[%d]%s", index, name) }
