package train

import (
	"math/rand/v2"
	"slices"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/modelfile"
)

// inherit returns a parent's parameters for this network. sources is the parent's item for each of the model's first.
// If the network reads other columns than the parent did, its trained items still start with the vectors that they had.
func (t *Trainer) inherit(parent *modelfile.File, sources []int32) (parameters, error) {
	network := parent.Network()
	values, err := readParameters(parent.Weights, "", network.Params)
	if err != nil {
		return nil, err
	}
	if slices.Equal(parent.ItemFeatures.Columns(), t.contents.ItemFeatures.Columns()) {
		return t.grown(values, parent.Vocabulary, sources), nil
	}
	ids := network.Items.IDs()
	if values[ids.Name], err = network.Served(parent.Weights, ids); err != nil {
		return nil, err
	}
	if values = t.grown(values, parent.Vocabulary, sources); t.contents.ItemFeatures != nil {
		var items []int32
		for item := range t.training.among(len(sources)) {
			if !parent.Vocabulary.IsUntrained(sources[t.training.modelItem(item)]) {
				items = append(items, int32(item))
			}
		}
		values[arch.FeaturesName] = slices.Clone(values[arch.FeaturesName])
		t.explainByFeatures(items, values[ids.Name], values[arch.FeaturesName])
	}
	return values, nil
}

// explainByFeatures regresses some items' vectors on their features, and leaves in their own rows only what those do not explain.
// A night's few steps could not teach new features as much.
func (t *Trainer) explainByFeatures(items []int32, vectors, features []float32) {
	random, c, dim := rand.New(rand.NewPCG(0, 0)), t.trained(), t.contents.Config.Dim
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	bags, rest := c.ItemFeatures.Bags(c.Catalogue, items), make([]float32, dim)
	var meanCount float32
	for _, item := range items {
		meanCount += float32(c.Vocabulary.Counts[item]) / float32(len(items))
	}
	// Few passes at falling rates keep a rare feature from taking all of its item. As in training, an item with more events says more.
	for _, rate := range []float32{0.6, 0.4, 0.2, 0.1, 0} {
		for i, item := range items {
			own, squares := vectors[(arch.FirstItemRow+int(item))*dim:][:dim], float32(0)
			count := float32(1 + c.Vocabulary.Counts[item])
			copy(rest, own)
			for at := bags.Offsets[i]; at < bags.Offsets[i+1]; at++ {
				addScaled(rest, features[int(bags.Features[at])*dim:], -bags.Weights[at])
				squares += bags.Weights[at] * bags.Weights[at]
			}
			for at := bags.Offsets[i]; at < bags.Offsets[i+1]; at++ {
				addScaled(features[int(bags.Features[at])*dim:][:dim], rest, rate*count/(count+meanCount)*bags.Weights[at]/max(squares, 1))
			}
			if rate == 0 {
				copy(own, rest)
			}
		}
	}
}

func addScaled(to, values []float32, factor float32) {
	for i := range to {
		to[i] += factor * values[i]
	}
}
