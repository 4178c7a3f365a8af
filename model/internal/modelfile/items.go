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

// IndexUntrained indexes the untrained items by their features. A blend adds the likeness that it finds to their cosines.
func (c *Contents) IndexUntrained() *itemfeatures.Index {
	var untrained []int32
	for item, isUntrained := range c.Vocabulary.Untrained {
		if isUntrained && item >= c.Vocabulary.Retired {
			untrained = append(untrained, int32(item))
		}
	}
	return c.ItemFeatures.NewIndex(c.Catalogue, untrained)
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
