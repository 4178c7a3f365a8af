package train

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/inside"
)

func checkSameShape(old, config model.Config) error {
	reshaped := old
	reshaped.Architecture, reshaped.Tasks, reshaped.Context = config.Architecture, config.Tasks, config.Context
	reshaped.Dim, reshaped.Blocks, reshaped.MaxLen, reshaped.Heads = config.Dim, config.Blocks, config.MaxLen, config.Heads
	reshaped.HeadSize, reshaped.KeyHeads, reshaped.FeedForward = config.HeadSize, config.KeyHeads, config.FeedForward
	if reshaped.TargetAction = config.TargetAction; sameTargets(old.TargetAction, config.TargetAction) {
		reshaped.TargetAction = old.TargetAction
	}
	return checkSame(old, reshaped, "the model has %s, and fine-tuning cannot change that to %s")
}

// checkSame names the first setting in which two configs differ. format takes both values.
func checkSame(old, config model.Config, format string) error {
	var settings [2]map[string]json.RawMessage
	for i, c := range []model.Config{old, config} {
		shape := inside.Shape(c).Resolved()
		c.HeadSize, c.KeyHeads, c.FeedForward = shape.HeadSize, shape.KeyHeads, shape.FeedForward
		text, err := json.Marshal(c)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &settings[i]); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(settings[0])), slices.Sorted(maps.Keys(settings[1]))) {
		if was, is := string(settings[0][name]), string(settings[1][name]); was != is {
			return inside.Fieldf(name, format, cmp.Or(was, "the default"), cmp.Or(is, "the default"))
		}
	}
	return nil
}
