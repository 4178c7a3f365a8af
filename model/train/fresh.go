package train

import (
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/byuser"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/learnt"
)

// selection marks some events of each user of a log. The zero selection has all.
type selection struct{ marks *byuser.Marks[bool] }

func (s selection) isAll() bool { return s.marks == nil }

func (s selection) has(user, event int) bool { return s.isAll() || s.marks.At(user, event) }

// hasAny looks at a user's events before one.
func (s selection) hasAny(user, end int) bool {
	return end > 0 && (s.isAll() || s.marks.Index(user, 0, end, true) >= 0)
}

// hasAll reports whether the selection has every held-out event of a case.
func (s selection) hasAll(c *dataset.Case) bool {
	return s.isAll() || s.marks.Index(c.User, len(c.History.Items), len(c.History.Items)+len(c.Held.Items), false) < 0
}

// appendTo appends whether it has each of a user's events before one.
func (s selection) appendTo(chosen []bool, user, end int) []bool {
	if !s.isAll() {
		return s.marks.Append(chosen, user, end)
	}
	for range end {
		chosen = append(chosen, true)
	}
	return chosen
}

// freshEvents returns those that the run predicts, unless they are held out. The others are only context.
func (t *Trainer) freshEvents() selection {
	switch log, since := t.split.Log, t.contents.Provenance.Since; {
	case t.Unlearnt:
		return t.unlearnt()
	case since != 0:
		return selection{byuser.Mark(len(log.Users), func(_ *struct{}, user int, chosen []bool) []bool {
			for _, time := range log.History(user).Times {
				chosen = append(chosen, time >= since)
			}
			return chosen
		})}
	}
	return selection{}
}

// unlearnt returns the events that the model had not learnt before this run.
func (t *Trainer) unlearnt() selection {
	if t.lacking.isAll() && (t.earlier != nil || t.OldThrough != 0) {
		t.lacking = t.findUnlearnt()
	}
	return t.lacking
}

// findUnlearnt takes an ancestor without a record to have learnt all up to its time, but for what it held out.
func (t *Trainer) findUnlearnt() selection {
	log, through := t.split.Log, t.contents.Provenance.UnrecordedThrough
	if t.earlier == nil {
		through = t.OldThrough
	}
	found := t.earlier.Find(eval.EventsOf(log))
	return selection{byuser.Mark(len(log.Users), func(states *[]learnt.State, user int, lacking []bool) []bool {
		times, firstHeld := log.History(user).Times, 0
		if *states = found.Append((*states)[:0], user, len(times)); through != 0 {
			firstHeld = firstHeldOut(times, through, t.OldHeld)
		}
		for event, time := range times {
			if through == 0 || time > through || t.earlier.HasDay(time) {
				lacking = append(lacking, !(*states)[event].Has())
			} else {
				lacking = append(lacking, event >= firstHeld)
			}
		}
		return lacking
	})}
}

// firstHeldOut returns the first of a user's events up to a time that some hold-outs in turn may have kept out.
func firstHeldOut(times []int64, through int64, holdouts []dataset.Holdout) int {
	end := firstAt(times, through+1)
	for _, holdout := range holdouts {
		if end > 0 && holdout == dataset.HoldoutLast {
			end--
		} else if end > 0 && holdout == dataset.HoldoutLastTime {
			end = firstAt(times, times[end-1])
		}
	}
	return end
}

// heldOutBy lists the hold-outs that a model's training applied in turn.
func heldOutBy(old contents) []dataset.Holdout {
	holdout := dataset.Holdout(old.Provenance.Holdout)
	switch {
	case old.Config.Patience == 0 || old.Config.Refit:
		return []dataset.Holdout{holdout}
	case holdout == dataset.HoldoutNone:
		return []dataset.Holdout{dataset.HoldoutLastTime}
	}
	return []dataset.Holdout{holdout, holdout}
}
