package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/vocab"
)

const untimedWarning = "the model was trained with times and a request has none: its events count as simultaneous"

// resolve turns a request into a query, and notes in reply what it left out. The
// query comes with empty Items and Times that have room for the request's ids.
func (m *Model) resolve(request *Request, query *core.Query, reply *Reply) error {
	contents := m.engine().Contents()
	seen, err := core.ChooseSeen(request.Seen, contents.Provenance.Seen)
	if err != nil {
		return err
	}
	history, timed, err := inOrder(request.History)
	if err != nil {
		return err
	}
	if !timed && contents.Provenance.Timed && len(history) > 0 {
		m.engine().WarnOnce(untimedWarning)
	}
	timed = timed && contents.Provenance.Timed

	items, times := query.Items, query.Times
	var now int64
	for i := range history {
		item, known := contents.Vocabulary.Find(history[i].Item)
		if !known {
			reply.Unknown = append(reply.Unknown, history[i].Item)
			continue
		}
		if timed {
			now = history[i].Time.Unix()
		}
		items, times = append(items, item), append(times, now)
	}
	reply.Unknown = distinct(reply.Unknown)
	if !request.Now.IsZero() && timed {
		now = request.Now.Unix()
	} else if !request.Now.IsZero() {
		reply.Ignored = append(slices.Clip(reply.Ignored), "now")
	}

	query.Sequence = batch.Sequence{Items: items, Times: times, Now: now}.Newest(contents.Config.MaxLen)
	if seen == SeenKeep {
		items = items[len(items):]
	}
	query.Excluded = appendKnown(items, contents.Vocabulary, request.Exclude)
	query.Top = min(cmp.Or(request.Top, defaultTop), contents.Vocabulary.Len())
	return nil
}

// resolveAllowed sets each query's allowed items, once for requests in a row that share one list.
func (m *Model) resolveAllowed(requests []Request, queries []core.Query, replies []Reply) {
	var ids []string
	var allowed []int32
	for i := range requests {
		allow := requests[i].Allow
		if allow == nil || replies[i].Err != nil {
			continue
		}
		if len(allow) == 0 || len(allow) != len(ids) || &allow[0] != &ids[0] {
			ids, allowed = allow, appendKnown(make([]int32, 0, len(allow)), m.engine().Contents().Vocabulary, allow)
			slices.Sort(allowed)
			allowed = slices.Compact(allowed)
		}
		queries[i].Allowed = allowed
	}
}

// inOrder checks a history and returns it oldest first, without changing the caller's.
func inOrder(history []Event) (ordered []Event, timed bool, err error) {
	timed = len(history) > 0 && !history[0].Time.IsZero()
	sorted, before := true, int64(math.MinInt64)
	for i := range history {
		event := &history[i]
		seconds := event.Time.Unix()
		switch {
		case event.Item == "":
			return nil, false, arch.Fieldf(eventField(i, ".item"), "it is missing or empty")
		case event.Time.IsZero() == timed:
			untimed := 0
			if timed {
				untimed = i
			}
			return nil, false, arch.Fieldf(eventField(untimed, ".time"), "it is missing, and other events have one: give all events a time, or none")
		case timed && !plausible(seconds):
			return nil, false, implausible(eventField(i, ".time"), seconds)
		case seconds < before || seconds == before && event.Time.Nanosecond() < history[i-1].Time.Nanosecond():
			sorted = false
		}
		before = seconds
	}
	if !sorted {
		history = slices.SortedStableFunc(slices.Values(history), func(a, b Event) int { return a.Time.Compare(b.Time) })
	}
	return history, timed, nil
}

func appendKnown(items []int32, vocabulary *vocab.Vocabulary, ids []string) []int32 {
	for _, id := range ids {
		if item, known := vocabulary.Find(id); known {
			items = append(items, item)
		}
	}
	return items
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
