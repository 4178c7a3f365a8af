package train

import (
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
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

func (o Options) checkPrecision() error {
	switch o.Precision {
	case "fp8":
		return nil
	case "", "f32", "bf16":
		if o.ForceFP8 {
			return arch.Fieldf("precision", "forcing FP8 needs the precision fp8")
		}
		return nil
	}
	return arch.Fieldf("precision", "%q is not f32, bf16 or fp8", o.Precision)
}

// setPrecision chooses the layers that compute in FP8, and those that are stored so. Unless another
// precision is asked for, a layer that was FP8 stays so in the file, and computes so where that is fast.
func (t *Trainer) setPrecision(options Options) error {
	info, provenance := t.Device(), &t.contents.Provenance
	own := info.Float.String()
	if options.Precision == own {
		t.FP8Layers = nil
	} else if options.Precision != "" && options.Precision != "fp8" {
		return arch.Fieldf("precision", "%s computes in %s, not %s", info.ID, own, options.Precision)
	}
	computesFP8 := info.FP8 || options.Precision == "fp8" || provenance.Precision == "fp8"
	for _, linear := range t.network.Linears {
		linear.FP8 = computesFP8 && slices.Contains(t.FP8Layers, linear.Weight.Name)
	}
	if options.Precision == "fp8" && !t.network.ChooseFP8(true, options.ForceFP8) {
		t.lease.Logger.Warn("no linear layer is wide enough to gain from FP8, so all stay in " + own + " (--force-fp8 overrides this)")
	}
	provenance.Precision = own
	if inFP8 := fp8Weights(t.network); len(inFP8) > 0 {
		t.FP8Layers, provenance.Precision = inFP8, "fp8"
	}
	return nil
}

func fp8Weights(network *arch.Network) (names []string) {
	for _, linear := range network.Linears {
		if linear.FP8 {
			names = append(names, linear.Weight.Name)
		}
	}
	return names
}
