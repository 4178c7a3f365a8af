package train

import (
	"fmt"
	"slices"
	"strings"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/inside"
)

func (t *Trainer) freeze(training *layers.TrainOptions) error {
	params, frozen := t.network.Params, map[*layers.Param]bool{}
	for _, part := range t.Freeze {
		found := part == oldItems
		if found {
			training.FrozenRows = arch.FirstItemRow + t.training.among(t.OldItems)
		}
		for _, p := range params {
			if freezes(part, p.Name) {
				frozen[p], found = true, true
			}
		}
		if !found {
			return inside.Fieldf("freeze", "%.40q is not one of: %s, or a part of one such as blocks.0", part, strings.Join(partNames(params), ", "))
		}
	}
	if fresh := t.items - t.training.among(t.OldItems); frozen[t.network.Items.IDs()] && fresh > 0 {
		t.lease.Logger.Warn(fmt.Sprintf("the items are frozen, so the %d new ones keep their random vectors; freeze %s to train only those", fresh, oldItems))
	} else if training.FrozenRows > 0 && fresh == 0 {
		frozen[t.network.Items.IDs()] = true
	}
	if len(frozen) == len(params) {
		return inside.Fieldf("freeze", "nothing is left to train")
	}
	training.Frozen = slices.DeleteFunc(slices.Clone(params), func(p *layers.Param) bool { return !frozen[p] })
	return nil
}

// freezes reports whether a part of Tuning.Freeze holds a whole parameter. Old items keep their vectors only if their features do.
func freezes(part, name string) bool {
	return name == part || strings.HasPrefix(name, part+".") || part == oldItems && name == arch.FeaturesName
}

func (t *Trainer) freezesFeatures() bool {
	return slices.ContainsFunc(t.Freeze, func(part string) bool { return freezes(part, arch.FeaturesName) })
}

func partNames(params []*layers.Param) []string {
	names := []string{oldItems}
	for _, p := range params {
		if name, _, _ := strings.Cut(p.Name, "."); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
