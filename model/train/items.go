package train

import (
	"cmp"
	"maps"
	"slices"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/catalogue"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/vocab"
)

// The rates at which a step drops an item's own row, so that its features learn to stand for it, and each feature.
const (
	usualIDDropout = 0.5
	featureDropout = 0.2
)

// inTraining is the part of a model that a stage trains. A catalogue's items without events are left out of it: as
// negatives they would teach the network to shun whatever is new, and a step would cost more for each.
type inTraining struct {
	modelItems []int32 // the model's item for each of its own; nil if it has all
	vocabulary *vocab.Vocabulary
	catalogue  *catalogue.Table
}

// chooseItems settles which items the stage trains, and which of their features.
func (t *Trainer) chooseItems() error {
	c := &t.contents.Contents
	if t.training = (inTraining{}); c.Catalogue == nil {
		c.ItemFeatures = nil
		return nil
	}
	var items []int32
	var ids []string
	for item, id := range c.Vocabulary.IDs {
		if !c.Vocabulary.IsUntrained(int32(item)) {
			items, ids = append(items, int32(item)), append(ids, id)
		}
	}
	if t.contents.Config.Epochs > 0 && !t.freezesFeatures() {
		c.ItemFeatures = c.ItemFeatures.Grow(c.Catalogue, items)
	} else if !c.ItemFeatures.Fits(c.Catalogue) {
		return inside.Fieldf("features", "a column that the model has learnt cannot change its kind while the items are frozen, or with Config.Epochs 0")
	}
	if t.items = c.Vocabulary.Len(); len(items) == t.items || len(items) == 0 {
		return nil
	}
	vocabulary, err := vocab.New(ids, nil, nil)
	if err != nil {
		return err
	}
	t.training, t.items = inTraining{items, vocabulary, c.Catalogue.Pick(items, len(items))}, len(items)
	vocabulary.Retired = t.training.among(c.Vocabulary.Retired)
	return nil
}

// trained returns the model's contents with only the stage's items. Its blend is still the whole model's.
func (t *Trainer) trained() *contents {
	c := t.contents
	if p := t.training; p.modelItems != nil {
		counts := make([]int64, len(p.modelItems))
		for i, item := range p.modelItems[:min(len(counts), len(c.Vocabulary.Counts))] {
			counts[i] = c.Vocabulary.Counts[item]
		}
		c.Vocabulary, c.Catalogue = p.vocabulary.WithCounts(counts), p.catalogue
	}
	return &c
}

func (t *Trainer) idDropout() float32 { return cmp.Or(t.contents.Config.IDDropout, usualIDDropout) }

// among counts its items among so many of the model's first.
func (p inTraining) among(first int) int {
	if p.modelItems != nil {
		first, _ = slices.BinarySearch(p.modelItems, int32(first))
	}
	return first
}

// modelItem returns the model's number for one of its items.
func (p inTraining) modelItem(item int) int {
	if p.modelItems == nil {
		return item
	}
	return int(p.modelItems[item])
}

// ofModel returns the network's parameters as the model has them, with zeros in the rows of the items that are left out.
func (t *Trainer) ofModel(values parameters) parameters {
	if t.training.modelItems == nil || values == nil {
		return values
	}
	name, dim := t.network.Items.IDs().Name, t.contents.Config.Dim
	own, all := values[name], make([]float32, (arch.FirstItemRow+t.contents.Vocabulary.Len())*dim)
	copy(all, own[:arch.FirstItemRow*dim])
	for i, item := range t.training.modelItems {
		copy(all[(arch.FirstItemRow+int(item))*dim:], own[(arch.FirstItemRow+i)*dim:][:dim])
	}
	values = maps.Clone(values)
	values[name] = all
	return values
}

// growFeatures gives the features that an older model lacks initial rows, so small that they hardly move its items.
func (t *Trainer) growFeatures(values parameters) {
	for i, p := range t.network.Params {
		if kept := values[p.Name]; p.Name == arch.FeaturesName && len(kept) < p.Len() {
			const quieter = 1.0 / 16
			values[p.Name] = make([]float32, p.Len())
			addScaled(values[p.Name], p.Draw(t.initialRandom(i)), quieter)
			copy(values[p.Name], kept)
		}
	}
}
