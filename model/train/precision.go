package train

import (
	"slices"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/inside"
)

func (o Options) checkPrecision() error {
	switch o.Precision {
	case "fp8":
		return nil
	case "", "f32", "bf16":
		if o.ForceFP8 {
			return inside.Fieldf("precision", "forcing FP8 needs the precision fp8")
		}
		return nil
	}
	return inside.Fieldf("precision", "%q is not f32, bf16 or fp8", o.Precision)
}

// setPrecision chooses the layers that compute in FP8, and those that are stored so. Unless another
// precision is asked for, a layer that was FP8 stays so in the file, and computes so where that is fast.
func (t *Trainer) setPrecision(options Options) error {
	info, provenance := t.Device(), &t.contents.Provenance
	own := info.Float.String()
	if options.Precision == own {
		t.FP8Layers = nil
	} else if options.Precision != "" && options.Precision != "fp8" {
		return inside.Fieldf("precision", "%s computes in %s, not %s", info.ID, own, options.Precision)
	}
	computesFP8 := info.FP8 || options.Precision == "fp8" || provenance.Precision == "fp8"
	for _, linear := range t.network.Linears {
		linear.FP8 = computesFP8 && slices.Contains(t.FP8Layers, linear.Weight.Name)
	}
	if options.Precision == "fp8" && !t.network.ChooseFP8(true, options.ForceFP8) {
		t.lease.Logger.Warn("no linear layer is wide enough to gain from FP8, so all stay in " + own + " (Options.ForceFP8 overrides this)")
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
