package model

import (
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/vocab"
)

const untimedWarning = "the model was trained with times and a request has none: its events count as simultaneous"

const noKnownItem = "it has no item that the model knows"

// resolve gives a query the history that the model reads, and notes in reply what it left
// out. It returns all of the history's known items, with room after them for the request's other ids.
func (c *call) resolve(request *Request, query *core.Query, reply *Reply) ([]int32, error) {
	contents := &c.Contents
	times := query.Times[:len(request.History)]
	history, timed, acted, err := inOrder(request.History, times)
	if err != nil {
		return nil, err
	}
	var actions []int32
	if contents.Signals != nil {
		if err := checkActions(request.History, contents.Signals); err != nil {
			return nil, err
		}
		actions = make([]int32, 0, len(history))
	}
	if !timed && contents.Provenance.Timed && len(history) > 0 && arch.ReadsTimes(contents.Config) {
		c.engine.WarnOnce(untimedWarning)
	}
	timed = timed && contents.Provenance.Timed

	items := query.Items[:len(history)]
	contents.Vocabulary.FindEach(items, func(i int) string { return history[i].Item })
	if actions != nil || slices.Contains(items, -1) {
		found, all := items, times // which the known ones move up in
		items, times = items[:0], times[:0]
		for i, item := range found {
			if item < 0 {
				reply.Unknown = append(reply.Unknown, history[i].Item)
				continue
			}
			items, times = append(items, item), append(times, all[i])
			if actions != nil {
				actions = append(actions, arch.Find(contents.Signals.Actions, history[i].Action))
			}
		}
	}
	var now int64
	if !timed {
		clear(times)
	} else if len(times) > 0 {
		now = times[len(times)-1]
	}
	reply.Unknown = distinct(reply.Unknown)
	reply.ignore("history.action", acted && (actions == nil || len(contents.Signals.Actions) == 0))
	reply.ignore("context", request.Context != nil && contents.Signals == nil)
	reply.ignore("now", !request.Now.IsZero() && !timed)
	if !request.Now.IsZero() && timed {
		now = request.Now.Unix()
	}
	query.Sequence = batch.Sequence{Items: items, Times: times, Now: now, Actions: actions}.Newest(contents.Config.MaxLen)
	query.User = core.UserKey(request.User)
	return items, nil
}

// ignore lists a field that has no effect, if it was given.
func (r *Reply) ignore(field string, given bool) {
	if given {
		r.Ignored = append(slices.Clip(r.Ignored), field)
	}
}

// ignoreFilters lists the fields that only a recommendation has a use for.
func (r *Reply) ignoreFilters(request *Request) {
	r.ignore("allow", request.Allow != nil)
	r.ignore("exclude", request.Exclude != nil)
	r.ignore("seen", request.Seen != "")
	r.ignore("top", request.Top != 0)
}

// inOrder checks a history and returns it oldest first, without changing the caller's. It fills times to match.
func inOrder(history []Event, times []int64) (ordered []Event, timed, acted bool, err error) {
	timed = len(history) > 0 && !history[0].Time.IsZero()
	sorted, before := true, int64(math.MinInt64)
	for i := range history {
		event := &history[i]
		seconds := event.Time.Unix()
		switch {
		case event.Item == "":
			return nil, false, false, arch.Fieldf(eventField(i, ".item"), "it is missing or empty")
		case timed && uint64(seconds) < maxSeconds && seconds > before: // as nearly all are
		case event.Time.IsZero() == timed:
			untimed := 0
			if timed {
				untimed = i
			}
			return nil, false, false, arch.Fieldf(eventField(untimed, ".time"), "it is missing, and other events have one: give all events a time, or none")
		case timed && !plausible(seconds):
			return nil, false, false, implausible(eventField(i, ".time"), seconds)
		case seconds < before || seconds == before && event.Time.Nanosecond() < history[i-1].Time.Nanosecond():
			sorted = false
		}
		times[i], before, acted = seconds, seconds, acted || event.Action != ""
	}
	if !sorted {
		history = slices.SortedStableFunc(slices.Values(history), func(a, b Event) int { return a.Time.Compare(b.Time) })
		slices.Sort(times)
	}
	return history, timed, acted, nil
}

// appendKnown needs items to have room for all of ids.
func appendKnown(items []int32, vocabulary *vocab.Vocabulary, ids []string) []int32 {
	found := items[len(items):][:len(ids)]
	vocabulary.FindEach(found, func(i int) string { return ids[i] })
	return items[:len(items)+len(slices.DeleteFunc(found, func(item int32) bool { return item < 0 }))]
}

// distinct removes repeats in place, and keeps the order.
func distinct(texts []string) []string {
	if len(texts) < 2 {
		return texts
	}
	met := make(map[string]bool, len(texts))
	return slices.DeleteFunc(texts, func(text string) bool {
		repeated := met[text]
		met[text] = true
		return repeated
	})
}
