package train

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/byuser"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
)

// corpus is the source of a log. It holds a few words for each example, and makes the examples of a batch when that is due.
type corpus struct {
	split   *dataset.Split
	length  int // of a window
	entries []entry
	shelves []*shelf
	space   *spill.Space // of the shelves: files if the log is in files, and otherwise nil
	census
}

// entry is an example, with its history by its place on a shelf.
type entry struct {
	shelf, place, counted, end int32
	sample                     int64
}

// censusTaker cuts histories into examples on one core.
type censusTaker struct {
	census
	*shelver
	fresh []bool
}

func newCorpus(split *dataset.Split, spec *features.Spec, w windows, fresh selection) (*corpus, error) {
	if w.basket && !split.Log.Timed {
		return nil, inside.Fieldf("predict", "a basket is the events at one time, and this log has no times")
	}
	users, read := len(split.Log.Users), newReader(split.Log, spec)
	c := &corpus{split: split, length: w.length, census: newCensus(spec.Vocabulary.Len(), w.actions)}
	if split.Log.Summary.Spilled {
		c.space = new(spill.Space)
	}
	isNumbered := func(user int) bool { return !w.blind || len(split.Train(user).Items) > 0 }
	samples, parts := make([]int, byuser.Blocks(users)+1), make([]shelved, byuser.Blocks(users))
	byuser.EachBlock(users, nil, func(_ *struct{}, block byuser.Block) {
		numbered := 0
		for user := block.First; user < block.End; user++ {
			numbered += int(number.Bit(isNumbered(user)))
		}
		samples[block.Index+1] = numbered
	})
	for block := range parts {
		samples[block+1] += samples[block]
	}
	start := func() censusTaker {
		return censusTaker{census: newCensus(len(c.counts), w.actions), shelver: &shelver{reader: read, space: c.space}}
	}
	for _, own := range byuser.EachBlock(users, start, func(own *censusTaker, block byuser.Block) {
		sample := samples[block.Index] - 1
		for user := block.First; user < block.End; user++ {
			h := timeline{History: split.Train(user)}
			if sample += int(number.Bit(isNumbered(user))); !fresh.isAll() {
				own.fresh = fresh.appendTo(own.fresh[:0], user, len(h.Items))
				h.fresh, own.withContext = own.fresh, own.withContext || slices.Contains(own.fresh, false)
			}
			if h.firstFresh() == len(h.Items) {
				continue
			}
			h = own.read(h)
			own.count(h, w.actions)
			if own.examples = w.cut(own.examples[:0], h, sample); len(own.examples) > 0 {
				own.users++
				own.shelve(user, own.examples)
			}
		}
		parts[block.Index] = own.take()
	}) {
		c.add(own.census)
	}
	if err := c.join(parts...); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// join adds examples after those that the corpus has.
func (c *corpus) join(parts ...shelved) (err error) {
	entries := 0
	for _, part := range parts {
		entries, err = entries+len(part.entries), cmp.Or(err, part.err)
	}
	c.entries = slices.Grow(c.entries, entries)
	for _, part := range parts {
		for _, e := range part.entries {
			e.shelf += int32(len(c.shelves))
			c.entries = append(c.entries, e)
		}
		c.shelves = append(c.shelves, part.shelves...)
	}
	return err
}

// replay adds windows of the whole log at random, with about so many events, so that learning new ones does not undo the old.
func (c *corpus) replay(spec *features.Spec, w windows, events float64, random *rand.Rand) error {
	split, all := c.split, 0
	for user := range split.Log.Users {
		all += len(split.Train(user).Items)
	}
	chance, s, examples := min(events/float64(all), 0.5), shelver{reader: newReader(split.Log, spec), space: c.space}, len(c.entries)
	w.stride = w.length
	var chosen []int
	var parts []shelved // so that one list does not grow by copying
	for user := range split.Log.Users {
		history := split.Train(user)
		chosen = chosen[:0]
		for window := range number.CeilDiv(max(len(history.Items)-1, 0), w.length) {
			if random.Float64() < chance {
				chosen = append(chosen, window)
			}
		}
		if len(chosen) == 0 {
			continue
		}
		s.examples = w.cut(s.examples[:0], s.read(timeline{History: history}), -1-examples)
		kept := s.examples[:0]
		for _, window := range chosen {
			if window < len(s.examples) {
				kept = append(kept, s.examples[window])
			}
		}
		if examples += len(kept); len(kept) > 0 {
			s.shelve(user, kept)
		}
		if len(s.open.places) == 0 && len(s.entries) > 0 {
			parts = append(parts, s.take())
		}
	}
	return c.join(append(parts, s.take())...)
}

func (c *corpus) example(e entry) example {
	history, firsts := c.shelves[e.shelf].history(c.split, e.place)
	return example{history: history, first: max(int(e.end)-c.length, 0), counted: int(e.counted), end: int(e.end), sample: e.sample, firsts: firsts}
}

// keep leaves out the examples that are not wanted.
func (c *corpus) keep(wanted func(*example) bool) {
	var held example
	c.entries = slices.DeleteFunc(c.entries, func(e entry) bool {
		held = c.example(e)
		return !wanted(&held)
	})
}

func (c *corpus) steps(size int) int { return number.CeilDiv(len(c.entries), size) }

func (c *corpus) epoch(random *rand.Rand, size, from int) iter.Seq[[]example] {
	order := make([]uint32, len(c.entries))
	for i := range order {
		order[i] = uint32(i)
	}
	random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	batches := func(yield func([]example) bool) {
		for chosen := range slices.Chunk(order[min(from*size, len(order)):], size) {
			batch := make([]example, len(chosen))
			for i, index := range chosen {
				batch[i] = c.example(c.entries[index])
			}
			if !yield(batch) {
				return
			}
		}
	}
	if c.space != nil {
		return prefetched(batches)
	}
	return batches
}

// prefetched has the system read the events of the next few batches, all at once. Faults would read them one by one, with much around each.
func prefetched(batches iter.Seq[[]example]) iter.Seq[[]example] {
	const ahead = 4
	return func(yield func([]example) bool) {
		ready, stop := make(chan []example, ahead), make(chan struct{})
		go func() {
			defer close(ready)
			for batch := range batches {
				for i := range batch {
					batch[i].prefetch()
				}
				select {
				case ready <- batch:
				case <-stop:
					return
				}
			}
		}()
		defer func() {
			for close(stop); len(<-ready) > 0; {
			}
		}()
		for batch := range ready {
			if !yield(batch) {
				return
			}
		}
	}
}

func (e *example) prefetch() {
	window := e.history.Slice(e.first, e.end+1)
	spill.Prefetch(window.Items)
	spill.Prefetch(window.Times)
	spill.Prefetch(window.Actions)
	spill.Prefetch(window.Cells)
	if e.history.fresh != nil {
		spill.Prefetch(e.history.fresh[e.first : e.end+1])
	}
	if e.firsts != nil {
		spill.Prefetch(e.firsts[e.first : e.end+1])
	}
}

func (c *corpus) close() { c.space.Close() }
