package train

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model"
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
		} else {
			err = t.state.Draw(p, t.initialRandom(i))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Trainer) initialRandom(param int) *rand.Rand {
	return rand.New(rand.NewPCG(t.contents.Config.Seed, uint64(param)))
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
func (t *Trainer) snapshotOf(values parameters, fp8 []string) (_ *model.Snapshot, err error) {
	if t.contents.Vocabulary == nil {
		ids := make([]string, t.items)
		for item := range ids {
			ids[item] = strconv.Itoa(item)
		}
		if t.contents.Vocabulary, err = vocab.New(ids, nil, nil); err != nil {
			return nil, err
		}
	}
	for _, p := range t.network.Params {
		if i := slices.IndexFunc(values[p.Name], func(value float32) bool { return !(max(value, -value) <= largestWeight) }); i >= 0 {
			return nil, t.diverged(fmt.Errorf("a weight of %s is %g", p.Name, values[p.Name][i]))
		}
	}
	snapshot, err := inside.Build(t.contents.Contents, t.contents.Config, t.contents.Provenance, t.network.Params, func(file *weights.File, p *layers.Param) error {
		dtype := weights.F32
		if slices.Contains(fp8, p.Name) {
			dtype = weights.E4M3
		}
		_, err := file.Put(p.Name, dtype, values[p.Name], p.Shape()...)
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
