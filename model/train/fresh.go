package train

import (
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
)

// selection marks some events of each user of a log. The nil selection has all.
type selection [][]bool

func (s selection) has(user, event int) bool { return s == nil || s[user][event] }

// hasAll reports whether the selection has every held-out event of a case.
func (s selection) hasAll(c *dataset.Case) bool {
	return s == nil || !slices.Contains(s[c.User][len(c.History.Items):][:len(c.Held.Items)], false)
}

func selectEvents(log *dataset.Log, chosen func(user, event int, time int64) bool) selection {
	all, s := make([]bool, log.Events()), make(selection, len(log.Users))
	for user := range s {
		times := log.History(user).Times
		s[user], all = all[:len(times)], all[len(times):]
		for event, time := range times {
			s[user][event] = chosen(user, event, time)
		}
	}
	return s
}

// freshEvents returns those that the run predicts, unless they are held out. The others are only context.
func (t *Trainer) freshEvents() selection {
	switch since := t.contents.Provenance.Since; {
	case t.Unlearnt:
		return t.unlearnt()
	case since != 0:
		return selectEvents(t.split.Log, func(_, _ int, time int64) bool { return time >= since })
	}
	return nil
}

// unlearnt returns the events that the model had not learnt before this run.
func (t *Trainer) unlearnt() selection {
	if t.lacking == nil && (t.earlier != nil || t.OldThrough != 0) {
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
	states, heldOf, firstHeld := t.earlier.Find(eval.EventsOf(log)), -1, 0
	return selectEvents(log, func(user, event int, time int64) bool {
		if through == 0 || time > through || t.earlier.HasDay(time) {
			return !states[user][event].Has()
		}
		if user != heldOf {
			heldOf, firstHeld = user, firstHeldOut(log.History(user).Times, through, t.OldHeld)
		}
		return event >= firstHeld
	})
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
