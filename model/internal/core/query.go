package core

import (
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
)

// Mode says what a query asks for. The zero Mode asks for nothing.
type Mode uint8

// The modes, and the fields of a Query that each one sets.
const (
	TopKMode  Mode = iota + 1 // Found and their Values, the best first
	RankMode                  // Rank
	ScoreMode                 // Values: one for each candidate
	EmbedMode                 // Values: the user's unit vector
	TasksMode                 // Values: a ranker's prediction of each task, for one appended candidate after another
	modes
)

// MaxCandidates bounds those of one query.
const MaxCandidates = 1 << 16

// Query is a question about one user, and then its answer. Items are numbered from 0.
type Query struct {
	Mode           Mode
	User           uint64  // from UserKey
	batch.Sequence         // from 1 to MaxLen events
	Excluded       []int32 // in any order
	Allowed        []int32 // nil for all; else rising, without repeats
	Top            int     // for TopKMode: from 1 to the number of items
	Target         int32   // for RankMode
	Candidates     []int32 // for ScoreMode

	Found  []int32
	Values []float32
	Rank   int32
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
