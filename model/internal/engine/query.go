package engine

import "github.com/transducer/transducer/model/internal/features"

// Mode says what a query asks for. The zero Mode asks for nothing.
type Mode uint8

// The modes, and the fields of a Query that each one sets.
const (
	TopKMode    Mode = iota + 1 // Found and their Values, the best first
	RankMode                    // Rank
	ScoreMode                   // Values: one for each candidate
	EmbedMode                   // Values: the user's unit vector
	TasksMode                   // Values: a ranker's prediction of each task, for one appended candidate after another
	SimilarMode                 // as TopKMode, for the Candidates in place of a user
	modes
)

// MaxCandidates bounds those of one query.
const MaxCandidates = 1 << 16

// Query is a request about one user, and then its result. Items are numbered from 0.
type Query struct {
	Mode              Mode
	User              uint64  // from UserKey
	features.Sequence         // from 1 to MaxLen events
	Excluded          []int32 // in any order
	Mask              *Mask   // for a search: the eligible items, or nil for all
	Boosts            []Boost // likewise; at most MaxBoosts
	Scoring           int     // for a search: 0 for the plain cosine, or one more than an index into the model's Scorings
	TermItems         []int32 // for a search: distinct items, to whose scores Terms are added
	Terms             []float32
	Top               int     // for TopKMode: from 1 to the number of items
	Target            int32   // for RankMode
	Candidates        []int32 // for ScoreMode; for SimilarMode, at least one

	// Own is the user's whole history, if its items get Terms. With Apart, a TopKMode search does not find those items
	// but gives their OwnScores, and reads no terms, so that the caller can compute these in the meantime.
	Own   features.Events
	Apart bool

	// Matched lists more distinct items, none of them in the history, to whose scores any search adds Matches.
	Matched []int32
	Matches []float32

	Found     []int32
	Values    []float32
	OwnScores []float32 // one for each event, without its term; −∞ if the item is retired or masked
	Rank      int32
}

// apart returns the items that a search excludes before those of Excluded.
func (q *Query) apart() []int32 {
	if !q.Apart {
		return nil
	}
	return q.Own.Items
}

func (q *Query) excludedCount() int { return len(q.apart()) + len(q.Excluded) }

func (q *Query) termCount() int {
	if q.Apart {
		return len(q.Matches)
	}
	return len(q.Matches) + len(q.Terms)
}
