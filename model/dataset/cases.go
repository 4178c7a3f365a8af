package dataset

import (
	"slices"
	"unsafe"

	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/model/internal/byuser"
)

// span is where a case lies in its user's history: the events from cut up to end are held out.
type span struct {
	user, cut, end int
	day            int64
}

// spansOf yields the spans of one of some things, such as a user. It is called on several goroutines, each with its own calendar.
type spansOf func(i int, days *calendar, yield func(span))

// setCases makes a case of each span that has a target.
func (s *Split) setCases(things int, spans spansOf) {
	each := func(days *calendar, block byuser.Block, yield func(span, History)) {
		days.zone = s.Log.zone
		withTarget := func(at span) {
			if held := s.Log.History(at.user).Slice(at.cut, at.end); s.Log.lastTarget(held) >= 0 {
				yield(at, held)
			}
		}
		for i := block.First; i < block.End; i++ {
			spans(i, days, withTarget)
		}
	}
	firsts := make([]int, byuser.Blocks(things)+1)
	byuser.EachBlock(things, nil, func(days *calendar, block byuser.Block) {
		cases := 0
		each(days, block, func(span, History) { cases++ })
		firsts[block.Index+1] = cases
	})
	for block := range len(firsts) - 1 {
		firsts[block+1] += firsts[block]
	}
	// Many cases of a log in files go to a file too, where they point only into files. If that fails, they may still fit in memory.
	if int64(firsts[len(firsts)-1])*int64(unsafe.Sizeof(Case{})) <= s.Log.memory/32 || !s.Log.Summary.Spilled || s.fillCases(s.Log.caseSpace, things, firsts, each) != nil {
		_ = s.fillCases(nil, things, firsts, each)
	}
}

// caseMaker keeps a core's buffers from one block to the next.
type caseMaker struct {
	days    calendar
	spare   []Case
	targets []int32
	ends    []int // of each case's targets
	tied    int
	err     error
}

// fillCases takes the number of each block's first case.
func (s *Split) fillCases(space *spill.Space, things int, firsts []int, each func(*calendar, byuser.Block, func(span, History))) error {
	all, err := spill.Make[Case](space, firsts[len(firsts)-1])
	if err != nil {
		return err
	}
	s.Cases, s.Tied = all.Values, 0
	for _, m := range byuser.EachBlock(things, nil, func(m *caseMaker, block byuser.Block) {
		if m.err != nil {
			return
		}
		cases := all.Buffer(firsts[block.Index], firsts[block.Index+1], &m.spare)
		m.targets, m.ends = m.targets[:0], m.ends[:0]
		each(&m.days, block, func(at span, held History) {
			c := &cases[len(m.ends)]
			*c = Case{User: at.user, History: s.Log.History(at.user).Slice(0, at.cut), Held: held, Now: held.Times[0], Day: at.day}
			if s.Log.Timed && c.Now == c.History.Times[at.cut-1] {
				m.tied++
			}
			m.targets = s.Log.appendTargets(m.targets, held)
			m.ends = append(m.ends, len(m.targets))
		})
		var targets []int32
		if targets, m.err = spill.Keep(space, m.targets); m.err != nil {
			return
		}
		first := 0
		for i, end := range m.ends {
			cases[i].Targets, first = targets[first:end:end], end
		}
		m.err = all.Put(firsts[block.Index], cases)
	}) {
		if s.Tied += m.tied; m.err != nil {
			return m.err
		}
	}
	return nil
}

// appendTargets appends the distinct items of the events that may be targets.
func (l *Log) appendTargets(targets []int32, held History) []int32 {
	first := len(targets)
	for event, item := range held.Items {
		if l.IsTarget(held, event) {
			targets = append(targets, item)
		}
	}
	slices.Sort(targets[first:])
	return targets[:first+len(slices.Compact(targets[first:]))]
}

// Filter returns the split with only some of its cases. It asks about each once, in order.
func (s *Split) Filter(wanted func(index int) bool) *Split {
	fewer, kept := *s, make([]bool, len(s.Cases))
	for i := range kept {
		kept[i] = wanted(i)
	}
	if slices.Contains(kept, false) {
		fewer.remakeCases(func(i int) bool { return kept[i] })
	}
	return &fewer
}

// remakeCases gives some of the cases the log's present targets.
func (s *Split) remakeCases(wanted func(index int) bool) {
	cases := s.Cases
	s.setCases(len(cases), func(i int, _ *calendar, yield func(span)) {
		if c := &cases[i]; wanted(i) {
			yield(span{c.User, len(c.History.Items), len(c.History.Items) + len(c.Held.Items), c.Day})
		}
	})
}
