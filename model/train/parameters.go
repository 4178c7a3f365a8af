package train

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// largestWeight is far above any that sound training reaches. Not much beyond it, some histories
// overflow f32 and others do not, so that trying the model would prove nothing.
const largestWeight = 1e4

// parameters holds the values of a network's parameters on the host, by name.
type parameters map[string][]float32

func (t *Trainer) values() (_ parameters, err error) {
	values := parameters{}
	for _, p := range t.network.Params {
		if values[p.Name], err = t.state.Values(p); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// load sets every parameter. One that values lacks takes its initial values.
func (t *Trainer) load(values parameters) (err error) {
	for i, p := range t.network.Params {
		if given, found := values[p.Name]; found {
			err = t.state.Set(p, given)
		} else if p == t.network.Items.IDs() && !t.hasSparseTable() {
			err = t.state.Set(p, t.initialTable())
		} else {
			err = t.state.Draw(p, t.initialRandom(i))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Trainer) initialState(param int) *rand.PCG {
	return rand.NewPCG(t.contents.Config.Seed, uint64(param))
}

func (t *Trainer) initialRandom(param int) *rand.Rand { return rand.New(t.initialState(param)) }

// initialTable would take one core most of a second for a million items.
func (t *Trainer) initialTable() []float32 {
	table := t.network.Items.IDs()
	return table.DrawOnCores(*t.initialState(slices.Index(t.network.Params, table)))
}

// readParameters returns the tensors of a file that are named as params are, after a prefix.
func readParameters(file *weights.File, prefix string, params []*layers.Param) (_ parameters, err error) {
	values := parameters{}
	for _, p := range params {
		if values[p.Name], err = file.Float32(prefix+p.Name, p.Shape()...); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// snapshotOf makes a model that stores the named weights in FP8, and the others in f32.
func (t *Trainer) snapshotOf(c contents, values parameters, fp8 []string) (_ *model.Snapshot, err error) {
	if t.contents.Vocabulary == nil {
		ids := make([]string, t.items)
		for item := range ids {
			ids[item] = strconv.Itoa(item)
		}
		if t.contents.Vocabulary, err = vocab.New(ids, nil, nil); err != nil {
			return nil, err
		}
		c.Vocabulary = t.contents.Vocabulary
	}
	for _, p := range t.network.Params {
		if i := spread.IndexFunc(values[p.Name], func(value float32) bool { return !(-largestWeight <= value && value <= largestWeight) }); i >= 0 {
			return nil, t.diverged(fmt.Errorf("a weight of %s is %g", p.Name, values[p.Name][i]))
		}
	}
	snapshot, err := inside.Build(c.Contents, c.Config, c.Provenance, t.network.Params, func(file *weights.File, p *layers.Param) error {
		dtype := weights.F32
		if slices.Contains(fp8, p.Name) {
			dtype = weights.E4M3
		}
		stored, shape := values[p.Name], p.Shape()
		if p == t.network.Items.IDs() {
			stored, shape[0] = withoutUntrained(stored, c.Vocabulary, c.Config.Dim), arch.FirstItemRow+c.Vocabulary.Len()
		}
		_, err := file.Put(p.Name, dtype, stored, shape...)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := inside.Probe(snapshot); err != nil {
		return nil, t.diverged(err)
	}
	return snapshot, nil
}

func (t *Trainer) diverged(cause error) error {
	return fmt.Errorf("%w at step %d: %v; try a lower Config.Rate", ErrDiverged, t.updates, cause)
}

// withoutUntrained zeroes the rows of untrained items. In training they are random, since a zero vector has no direction to learn from.
func withoutUntrained(table []float32, vocabulary *vocab.Vocabulary, dim int) []float32 {
	if vocabulary.Untrained != nil {
		table = slices.Clone(table)
	}
	for item, untrained := range vocabulary.Untrained {
		if untrained {
			clear(table[(arch.FirstItemRow+item)*dim:][:dim])
		}
	}
	return table
}

// grown returns an older model's parameters with tables of this network's items and features. sources is the older model's
// item for each of this model's first. The others start afresh, as do its untrained ones and new features.
func (t *Trainer) grown(values parameters, old *vocab.Vocabulary, sources []int32) parameters {
	table := t.network.Items.IDs()
	was, rows, width := values[table.Name], t.initialTable(), table.Shape()[1]
	copy(rows, was[:arch.FirstItemRow*width])
	inherited := t.training.among(len(sources))
	spread.Ranges(t.items, time.Duration(len(rows)), func(first, end int) {
		for item := first; item < end; item++ {
			row, modelItem := rows[(item+arch.FirstItemRow)*width:][:width], t.training.modelItem(item)
			if item < inherited && !old.IsUntrained(sources[modelItem]) {
				copy(row, was[(int(sources[modelItem])+arch.FirstItemRow)*width:][:width])
			} else if t.contents.ItemFeatures.Describes(t.contents.Catalogue, modelItem) { // it starts where its features put it
				clear(row)
			}
		}
	})
	values[table.Name] = rows
	t.growActions(values)
	t.growFeatures(values)
	return values
}
