package train

import (
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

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
func (t *Trainer) snapshotOf(values parameters, fp8 []string) (_ *core.Snapshot, err error) {
	if t.contents.Vocabulary == nil {
		ids := make([]string, t.items)
		for item := range ids {
			ids[item] = strconv.Itoa(item)
		}
		if t.contents.Vocabulary, err = vocab.New(ids, nil, nil); err != nil {
			return nil, err
		}
	}
	return core.NewSnapshot(t.contents, t.network.Params, func(file *weights.File, p *layers.Param) error {
		dtype := weights.F32
		if slices.Contains(fp8, p.Name) {
			dtype = weights.E4M3
		}
		_, err := file.Put(p.Name, dtype, values[p.Name], p.Shape()...)
		return err
	})
}
