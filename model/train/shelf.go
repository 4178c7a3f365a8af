package train

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
)

// shelf holds some users' histories as a network reads them. It copies only what differs from the log's own.
type shelf struct {
	places []place
	// Each of these is empty, or has a value for each event of the places.
	items, firsts []int32
	fresh         []bool
	// Of the histories that have lost events or times:
	times          []int64
	actions, cells []int32
}

// place is where a history starts in a shelf's values for each event, and in its times.
type place struct{ user, events, at, timesAt int32 }

// asLogged, as timesAt, says that the times, actions and cells are the log's.
const asLogged = -1

// mostShelved bounds what a core holds before it is kept.
const mostShelved = 1 << 16

func (s *shelf) history(split *dataset.Split, index int32) (h timeline, firsts []int32) {
	p := s.places[index]
	at, events := int(p.at), int(p.events)
	if p.timesAt == asLogged {
		h.History = split.Train(int(p.user))
	} else {
		at, width := int(p.timesAt), len(split.Log.Columns)
		h.Times, h.Actions, h.Cells = partOf(s.times, at, events), partOf(s.actions, at, events), partOf(s.cells, at*width, events*width)
	}
	if h.fresh = partOf(s.fresh, at, events); s.items != nil {
		h.Items = partOf(s.items, at, events)
	}
	return h, partOf(s.firsts, at, events)
}

func partOf[T any](column []T, at, length int) []T {
	if column == nil {
		return nil
	}
	return column[at : at+length : at+length]
}

// reader puts a log's histories in a model's items.
type reader struct {
	spec    *features.Spec
	toModel []int32 // nil if the network reads the log as it is
}

func newReader(log *dataset.Log, spec *features.Spec) reader {
	if slices.Equal(log.Items, spec.Vocabulary.IDs) && spec.ReadsAll() {
		return reader{}
	}
	r := reader{spec, spec.Vocabulary.FindAll(log.Items)}
	for logged, item := range r.toModel {
		if !spec.Reads(item) {
			r.toModel[logged] = features.Unknown
		}
	}
	return r
}

// shelved is some examples with their histories, unless those could not be kept.
type shelved struct {
	entries []entry
	shelves []*shelf
	err     error
}

// shelver fills shelves on one core.
type shelver struct {
	reader
	space *spill.Space
	shelved
	open   shelf
	events int // on it

	// Of the history that was last read:
	own      timeline
	changed  bool // whether more than its items did
	examples []example
}

// read returns a history as the network reads it, until the next call.
func (s *shelver) read(h timeline) timeline {
	if s.changed = false; s.toModel == nil {
		return h
	}
	own := &s.own
	own.Items = number.Resized(own.Items, len(h.Items))
	for event, item := range h.Items {
		own.Items[event] = s.toModel[item]
	}
	if h.Items = own.Items; s.spec.Timed && !slices.Contains(h.Items, features.Unknown) {
		return h
	}
	if s.changed, own.fresh = true, own.fresh[:0]; h.fresh != nil {
		for event, item := range h.Items {
			if item != features.Unknown {
				own.fresh = append(own.fresh, h.fresh[event])
			}
		}
		h.fresh = own.fresh
	}
	own.Times, own.Actions, own.Cells = append(own.Times[:0], h.Times...), append(own.Actions[:0], h.Actions...), append(own.Cells[:0], h.Cells...)
	h.History = dataset.History(s.spec.Readable(features.Events(own.History)))
	return h
}

// shelve keeps some examples of the history that was last read.
func (s *shelver) shelve(user int, examples []example) {
	h, open := examples[0].history, &s.open
	p := place{user: int32(user), events: int32(len(h.Items)), at: int32(s.events), timesAt: asLogged}
	if s.toModel != nil {
		open.items = append(open.items, h.Items...)
	}
	if s.changed {
		p.timesAt = int32(len(open.times))
		open.times, open.actions, open.cells = append(open.times, h.Times...), append(open.actions, h.Actions...), append(open.cells, h.Cells...)
	}
	open.fresh, open.firsts = append(open.fresh, h.fresh...), append(open.firsts, examples[0].firsts...)
	for i := range examples {
		e := &examples[i]
		s.entries = append(s.entries, entry{int32(len(s.shelves)), int32(len(open.places)), int32(e.counted), int32(e.end), e.sample})
	}
	if open.places, s.events = append(open.places, p), s.events+len(h.Items); s.events >= mostShelved {
		s.closeShelf()
	}
}

func (s *shelver) closeShelf() {
	open := &s.open
	s.shelves = append(s.shelves, &shelf{
		places: keep(s, &open.places), items: keep(s, &open.items), firsts: keep(s, &open.firsts), fresh: keep(s, &open.fresh),
		times: keep(s, &open.times), actions: keep(s, &open.actions), cells: keep(s, &open.cells),
	})
	s.events = 0
}

// keep empties a buffer into the shelver's space.
func keep[T any](s *shelver, buffer *[]T) []T {
	kept, err := spill.Keep(s.space, *buffer)
	*buffer, s.err = (*buffer)[:0], cmp.Or(s.err, err)
	return kept
}

// take returns all that was shelved since it was last called.
func (s *shelver) take() shelved {
	if len(s.open.places) > 0 {
		s.closeShelf()
	}
	all := shelved{slices.Clone(s.entries), s.shelves, s.err}
	s.entries, s.shelves = s.entries[:0], nil
	return all
}
