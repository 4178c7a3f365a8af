package schedule

import (
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/mask"
)

// The kinds of team are Teams in src/attention/attention_params.cuh. Only queries form even pairs.
const (
	singles = iota
	pairs
	triples
	evenPairs
	kindsOfTeams
)

var mostMembers = [kindsOfTeams]int{singles: 1, pairs: 2, triples: 3, evenPairs: 2}

// LongestTail is the most teams that a launch can take by falling work.
const LongestTail = 512

// jobList is JobList in src/attention/attention_params.cuh.
type jobList struct{ count, entries, teams, tails int32 }

// mostTeamWords bounds the teams and tails of a side.
func mostTeamWords(tiles int) int {
	return (kindsOfTeams-1)*tiles + kindsOfTeams*min(3*tiles, 2*LongestTail)
}

// team is the neighbouring entries of one sequence that share a job.
type team int32

func newTeam(first, members int) team { return team(4*first + members) }

func (t team) first() int { return int(t >> 2) }

// side is the tiles of queries or of keys, in the order in which workers take them.
type side struct {
	entries []entry
	teams   [kindsOfTeams][]team
	needs   kernels.Needs
}

func (s *side) reset(needs kernels.Needs) {
	s.entries, s.needs = s.entries[:0], needs
	for kind := range s.teams {
		s.teams[kind] = s.teams[kind][:0]
	}
}

// addUnused lists a slot's unused rows as tiles that meet nothing, to be zeroed.
func (s *side) addUnused(slot *mask.Slot, kinds int) {
	for ordinal := range number.CeilDiv(slot.End-slot.Used, Tile) {
		s.add(1, kinds)[0].tile = tileOf(ordinal, slot.End-slot.Used, slot.Used, 0)
	}
}

// add returns empty entries for the tiles of one sequence, which form so many kinds of team.
func (s *side) add(count, kinds int) []entry {
	start := len(s.entries)
	s.entries = append(s.entries, make([]entry, count)...)
	for kind, most := range mostMembers[:kinds] {
		if s.needs&(1<<kind) == 0 {
			continue
		}
		teams, first := s.teams[kind], start
		if kind == evenPairs && count%2 == 1 {
			teams, first = append(teams, newTeam(first, 1)), first+1
		}
		for ; first < len(s.entries); first += most {
			teams = append(teams, newTeam(first, min(most, len(s.entries)-first)))
		}
		s.teams[kind] = teams
	}
	return s.entries[start:]
}

// tails orders the ends of a list by falling work. How long an end it takes to keep a card busy depends on
// the number of heads, which a schedule does not know, and a longer one scatters sequences over the L2 cache.
type tails struct {
	sorted        []team
	steps, starts []int32
}

// of returns the last team, then the last 2, the last 4 and so on, until there are all or LongestTail.
func (t *tails) of(teams []team, entries []entry) []team {
	if len(teams) == 0 {
		return nil
	}
	teams = teams[max(len(teams)-LongestTail, 0):]
	size := 1
	for size < len(teams) {
		size *= 2
	}
	t.sorted = slices.Grow(t.sorted[:0], size-1+len(teams))[:size-1+len(teams)]
	longer := t.sorted[size-1:]
	t.sort(longer, teams, entries)
	for size /= 2; size > 0; size /= 2 {
		shorter, least := t.sorted[size-1:][:size], teams[len(teams)-size]
		for from, kept := 0, 0; kept < size; from++ { // a branch on the member would be mispredicted half the time
			shorter[kept] = longer[from]
			kept += int(number.Bit(longer[from] >= least))
		}
		longer = shorter
	}
	return t.sorted
}

// sort is stable, and counts instead of comparing, since every batch pays for it.
func (t *tails) sort(to, teams []team, entries []entry) {
	t.steps = t.steps[:0]
	for _, each := range teams {
		t.steps = append(t.steps, entries[each.first()].steps())
	}
	t.starts = append(t.starts[:0], make([]int32, slices.Max(t.steps)+1)...)
	for _, steps := range t.steps {
		t.starts[steps]++
	}
	var start int32
	for steps, count := range slices.Backward(t.starts) {
		t.starts[steps], start = start, start+count
	}
	for i, steps := range t.steps {
		to[t.starts[steps]] = teams[i]
		t.starts[steps]++
	}
}
