package modelfile

import (
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/itemfeatures"
)

// HasVector reports whether the network knows an item: it was trained on it, or has features for it.
func (c *Contents) HasVector(item int32) bool {
	return !c.Vocabulary.IsUntrained(item) || c.isDescribed(item)
}

func (c *Contents) isDescribed(item int32) bool {
	return c.ItemFeatures.Describes(c.Catalogue, int(item))
}

// BlendItems returns what a blend's terms read of every item.
func (c *Contents) BlendItems() blend.Items {
	return c.Blend.Counts.Items(c.Vocabulary.Untrained).Describing(c.isDescribed)
}

// IndexItems indexes the items to whose cosines a blend adds a likeness: the untrained ones and, at half
// the weight, those that are trending, among which a short vector must make its finest choices.
func (c *Contents) IndexItems() *itemfeatures.Index {
	if c.ItemFeatures == nil {
		return nil
	}
	const mostTrending = 256
	untrained, trending := itemfeatures.Group{Weight: 1}, itemfeatures.Group{Weight: 0.5}
	for item := int32(c.Vocabulary.Retired); int(item) < c.Vocabulary.Len(); item++ {
		if c.Vocabulary.IsUntrained(item) {
			untrained.Items = append(untrained.Items, item)
		} else {
			trending.Items = append(trending.Items, item)
		}
	}
	trending.Items = c.Blend.Counts.Leaders(trending.Items, mostTrending)
	return c.ItemFeatures.NewIndex(c.Catalogue, untrained, trending)
}

// withItemFeatures gives a new network the model's, if it has any.
func (c *Contents) withItemFeatures(network *arch.Network) *arch.Network {
	if schema, table := c.ItemFeatures, c.Catalogue; schema != nil {
		network.AddItemFeatures(arch.ItemFeatures{
			Count: schema.Len(), Cost: schema.Cost(), Bags: func(items []int32) layers.Bags { return schema.Bags(table, items) },
		})
	}
	return network
}
