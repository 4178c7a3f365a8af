package train

import (
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
)

// corpus is the source of a log in memory.
type corpus struct {
	examples []example
	census
}

func newCorpus(split *dataset.Split, spec *features.Spec, w windows, fresh selection) (*corpus, error) {
	if w.basket && !split.Log.Timed {
		return nil, inside.Fieldf("predict", "a basket is the events at one time, and this log has no times")
	}
	c, read := &corpus{census: census{counts: make([]int64, spec.Vocabulary.Len())}}, reader(split.Log, spec)
	if !w.actions.PredictsAll() {
		c.ofAnyAction = make([]int64, len(c.counts))
	}
	sample := -1
	for user := range split.Log.Users {
		h := timeline{History: split.Train(user)}
		if len(h.Items) > 0 || !w.blind {
			sample++
		}
		if !fresh.isAll() {
			h.fresh = fresh.appendTo([]bool{}, user, len(h.Items))
			c.withContext = c.withContext || slices.Contains(h.fresh, false)
		}
		if h.firstFresh() == len(h.Items) {
			continue
		}
		h = read(h)
		for event, item := range h.Items {
			if !h.isFresh(event) {
				continue
			}
			if c.events++; w.actions.of(h.History, event).Predicted {
				c.counts[item]++
				c.predicted++
			}
			if c.ofAnyAction != nil {
				c.ofAnyAction[item]++
			}
		}
		before := len(c.examples)
		if c.examples = w.cut(c.examples, h, sample); len(c.examples) > before {
			c.users++
		}
	}
	return c, nil
}

// replay adds windows of the whole log at random, with about so many events, so that learning new ones does not undo the old.
func (c *corpus) replay(split *dataset.Split, spec *features.Spec, w windows, events float64, random *rand.Rand) {
	all := 0
	for user := range split.Log.Users {
		all += len(split.Train(user).Items)
	}
	chance, read := min(events/float64(all), 0.5), reader(split.Log, spec)
	w.stride = w.length
	var chosen []int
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
		windows := w.cut(nil, read(timeline{History: history}), -1-len(c.examples))
		for _, window := range chosen {
			if window < len(windows) {
				c.examples = append(c.examples, windows[window])
			}
		}
	}
}

func (c *corpus) steps(size int) int { return number.CeilDiv(len(c.examples), size) }

func (c *corpus) epoch(order *rand.Rand, size, from int) iter.Seq[[]example] {
	shuffled := slices.Clone(c.examples)
	order.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	return slices.Chunk(shuffled[min(from*size, len(shuffled)):], size)
}

// reader returns a function that puts a log's history in a model's items, as the network reads it.
func reader(log *dataset.Log, spec *features.Spec) func(timeline) timeline {
	if slices.Equal(log.Items, spec.Vocabulary.IDs) && spec.ReadsAll() {
		return func(h timeline) timeline { return h }
	}
	toModel := spec.Vocabulary.FindAll(log.Items)
	return func(h timeline) (read timeline) {
		events := features.Events{Items: make([]int32, len(h.Items)), Times: slices.Clone(h.Times), Actions: slices.Clone(h.Actions), Cells: slices.Clone(h.Cells)}
		for i, item := range h.Items {
			if events.Items[i] = toModel[item]; h.fresh != nil && spec.Reads(events.Items[i]) {
				read.fresh = append(read.fresh, h.fresh[i])
			}
		}
		read.History = dataset.History(spec.Readable(events))
		return read
	}
}
