package rules

import (
	"math"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model/internal/catalogue"
)

// classes number the distinct values of a column, of which missing is one. A test of that column runs once for each.
type classes struct {
	of     []int32 // each item's
	firsts []int32 // an item of each
}

func classesOf(c *catalogue.Column, items int) *classes {
	switch c.Kind {
	case catalogue.Category:
		return classify(items, func(item int) int32 {
			for _, code := range c.Codes(item) {
				return code
			}
			return -1
		})
	case catalogue.Tags:
		return classify(items, func(item int) string { return string(number.View[byte](c.Codes(item))) })
	case catalogue.Text:
		return classify(items, c.Text)
	}
	return classify(items, func(item int) uint64 { return math.Float64bits(c.Number(item)) })
}

func classify[K comparable](items int, key func(item int) K) *classes {
	c, known := &classes{of: make([]int32, items)}, map[K]int32{}
	for item := range items {
		value := key(item)
		class, found := known[value]
		if !found {
			class = int32(len(c.firsts))
			known[value], c.firsts = class, append(c.firsts, int32(item))
		}
		c.of[item] = class
	}
	return c
}
