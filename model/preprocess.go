package model

import (
	"math"
	"slices"
	"time"

	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/vocab"
)

const untimedWarning = "the model was trained with times and a request has none: its events count as simultaneous"

const noKnownItem = "it has no item that the model knows"

// resolve gives a query the history that the network reads, and notes in reply what it left
// out. It returns all of the history's known items, with capacity after them for the request's other ids.
// Unless seen is empty, the query also gets the scoring of the model's blend.
func (c *call) resolve(request *Request, seen Seen, query *engine.Query, reply *Reply) ([]int32, error) {
	events := features.Events{Items: query.Items[:len(request.History)], Times: query.Times[:len(request.History)]}
	history, timed, acted, err := inOrder(request.History, events.Times)
	if err != nil {
		return nil, err
	}
	readsActions, readsContext := c.Schema != nil && len(c.Schema.Actions) > 0, c.Schema != nil
	if readsContext {
		events.Actions = query.Actions[:len(history)]
		if err := findActions(events.Actions, request.History, history, c.Schema); err != nil {
			return nil, err
		}
	} else if c.Actions != nil {
		events.Actions = query.Actions[:len(history)]
		readsActions = !numberActions(events.Actions, history, c.Actions)
	}
	if !timed {
		clear(events.Times)
		if c.Timed && len(history) > 0 && c.Shape.ReadsTimes() {
			c.model.warnOnce(untimedWarning)
		}
	}
	timed = timed && c.Timed

	reply.Unknown = nil
	if c.isNumbered(request) {
		copy(events.Items, request.numbered.History)
	} else if !findItems(events.Items, c.Vocabulary, history) {
		for i, item := range events.Items {
			if item == features.Unknown {
				reply.Unknown = append(reply.Unknown, history[i].Item)
			}
		}
		reply.Unknown, events = distinct(reply.Unknown), c.Features.Known(events)
	}
	reply.ignore("history.action", acted && !readsActions)
	reply.ignore("context", request.Context != nil && !readsContext)
	reply.ignore("items", request.Items != nil)
	reply.ignore("now", !request.Now.IsZero() && !timed)

	known, now := events.Items, c.now(request, events.Times, timed)
	if reply.now = request.Now; timed {
		reply.now = time.Unix(now, 0)
	}
	if c.blend != nil && seen != "" {
		c.blend.prepare(query, seen, events, timed)
	}
	anyUntrained := !c.Features.ReadsAll() && slices.ContainsFunc(known, c.Vocabulary.IsUntrained)
	if anyUntrained {
		events.Items, events.Times, events.Actions = slices.Clone(known), slices.Clone(events.Times), slices.Clone(events.Actions)
	}
	if anyUntrained || !c.Timed { // or else it would only scan them again
		events = c.Features.Readable(events)
	}
	query.Sequence, query.User = c.Features.Window(events, len(events.Items), now), engine.UserKey(request.User)
	return known, nil
}

func (c *call) isNumbered(request *Request) bool {
	return request.numbered != nil && request.numbered.Vocabulary == c.Vocabulary
}

// now is the time of a request. By default it is the latest that the history or the blend's counts show, and never the clock's.
func (c *call) now(request *Request, times []int64, timed bool) int64 {
	switch {
	case !timed || len(times) == 0 && request.Now.IsZero():
		return 0
	case !request.Now.IsZero():
		return request.Now.Unix()
	case c.blend != nil:
		return max(times[len(times)-1], c.blend.Counts.Time)
	}
	return times[len(times)-1]
}

// findActions numbers the actions of a history that has been put in order. It refuses one that
// the model does not know, by its place as given. A model that was trained without actions reads none.
func findActions(actions []int32, given, ordered []Event, schema *features.Schema) error {
	if len(schema.Actions) == 0 {
		for i := range actions {
			actions[i] = features.Unknown
		}
		return nil
	}
	for i := range ordered {
		if i > 0 && ordered[i].Action == ordered[i-1].Action {
			actions[i] = actions[i-1]
		} else if actions[i] = features.Find(schema.Actions, ordered[i].Action); actions[i] == features.Unknown && ordered[i].Action != "" {
			first := slices.IndexFunc(given, func(e Event) bool {
				return e.Action != "" && features.Find(schema.Actions, e.Action) == features.Unknown
			})
			return fieldf(eventField(first, ".action"), "%.40q is not one that the model knows: %s", given[first].Action, invalid.Listed(schema.Actions))
		}
	}
	return nil
}

// ignore lists a field that has no effect, if it was given.
func (r *Reply) ignore(field string, given bool) {
	if given {
		r.Ignored = append(slices.Clip(r.Ignored), field)
	}
}

// ignoreFilters lists the fields that only a recommendation has a use for.
func (r *Reply) ignoreFilters(request *Request, readsSeen bool) {
	r.ignore("allow", request.Allow != nil)
	r.ignore("diversify", request.Diversify.By != "")
	r.ignore("exclude", request.Exclude != nil)
	r.ignore("seen", request.Seen != "" && !readsSeen)
	r.ignore("top", request.Top != 0)
	r.ignore("where", request.Where != "")
}

// inOrder checks a history and returns it oldest first, without changing the caller's. It fills times to match.
func inOrder(history []Event, times []int64) (ordered []Event, timed, acted bool, err error) {
	timed = len(history) > 0 && !history[0].Time.IsZero()
	sorted, before, usual := true, int64(math.MinInt64), 0
	if timed {
		if usual, acted = usualEvents(history, times); usual > 0 {
			before = times[usual-1]
		}
	}
	for i := usual; i < len(history); i++ {
		event := &history[i]
		seconds := event.Time.Unix()
		switch {
		case event.Item == "":
			return nil, false, false, fieldf(eventField(i, ".item"), "it is missing or empty")
		case event.Time.IsZero() == timed:
			untimed := 0
			if timed {
				untimed = i
			}
			return nil, false, false, fieldf(eventField(untimed, ".time"), "it is missing, and other events have one: give all events a time, or none")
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

// usualEvents is inOrder for the leading events that are sound, timed since 1970 and in order, as nearly all are. It counts them.
func usualEvents(history []Event, times []int64) (count int, acted bool) {
	var before int64
	var nanosBefore, actions int
	times = times[:len(history)]
	for i := range history {
		event := &history[i]
		seconds, nanos := event.Time.Unix(), event.Time.Nanosecond()
		// One comparison covers both parts of the order, since a branch on ties would be mispredicted.
		if uint64(seconds) >= maxSeconds || seconds+int64(nanos-nanosBefore)>>63 < before || event.Item == "" {
			return i, actions != 0
		}
		times[i], before, nanosBefore, actions = seconds, seconds, nanos, actions|len(event.Action)
	}
	return len(history), actions != 0
}

// findItems is the vocabulary's FindEach for a history, without a call for each event.
func findItems(items []int32, vocabulary *vocab.Vocabulary, history []Event) (all bool) {
	var ids [vocab.Together]string
	for all = true; len(history) > 0; {
		count := min(len(history), len(ids))
		for i := range count {
			ids[i] = history[i].Item
		}
		all = vocabulary.FindList(items, ids[:count]) && all
		items, history = items[count:], history[count:]
	}
	return all
}

// appendKnown needs items to have capacity for all of ids.
func appendKnown(items []int32, vocabulary *vocab.Vocabulary, ids []string) []int32 {
	if len(ids) == 0 {
		return items
	}
	found := items[len(items):][:len(ids)]
	vocabulary.FindList(found, ids)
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
