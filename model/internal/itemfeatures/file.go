package itemfeatures

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/catalogue"
	"github.com/transducer/transducer/weights"
)

// A file keeps the columns as JSON, and the rest as tensors.
const (
	metadataKey = "transducer.item_features"
	keysName    = "item_features.keys"
	rarityName  = "item_features.rarity"
)

func projectionName(column int) string { return fmt.Sprint("item_features.projection.", column) }

// Store adds a schema, unless it is nil, to a file.
func (s *Schema) Store(file *weights.File) error {
	if s == nil {
		return nil
	}
	text, err := json.Marshal(s.columns)
	file.Metadata[metadataKey] = string(text)
	file.Tensors[keysName], file.Tensors[rarityName] = weights.FromInt64(s.keys), weights.FromFloat32(s.rarity)
	for i, c := range s.columns {
		if rows := 1 + c.Components; c.Kind == catalogue.Vector {
			file.Tensors[projectionName(i)] = weights.FromFloat32(c.projection, rows, len(c.projection)/rows)
		}
	}
	return err
}

// Load is the reverse of Store, for a model with that catalogue.
func Load(file *weights.File, table *catalogue.Table) (*Schema, error) {
	text, found := file.Metadata[metadataKey]
	if !found {
		return nil, nil
	}
	s := &Schema{rows: map[int64]int32{}}
	if err := s.load(file, text, table); err != nil {
		return nil, fmt.Errorf("the items' features: %w", err)
	}
	return s, nil
}

func (s *Schema) load(file *weights.File, text string, table *catalogue.Table) error {
	keys, keysErr := file.Tensors[keysName].Int64()
	rarity, rarityErr := file.Float32(rarityName, len(keys))
	if err := cmp.Or(json.Unmarshal([]byte(text), &s.columns), keysErr, rarityErr); err != nil {
		return err
	}
	s.keys, s.rarity = slices.Clone(keys), slices.Clone(rarity)
	for row, key := range keys {
		s.rows[key] = int32(row)
	}
	const leastRarity, mostRarity = 1e-3, 1e3
	if len(keys) == 0 || len(s.rows) != len(keys) || slices.ContainsFunc(rarity, func(r float32) bool { return !(r >= leastRarity && r <= mostRarity) }) {
		return errors.New("there are none, or one is repeated or has a weight that is out of range")
	}
	for i := range s.columns {
		c := &s.columns[i]
		if c.Kind == catalogue.Vector {
			projection, err := file.Float32(projectionName(i))
			if c.projection = slices.Clone(projection); err != nil {
				return err
			}
		}
		if !c.reads(table.Column(c.Name)) || !c.isSound() {
			return fmt.Errorf("column %.40q is damaged, or is not as the catalogue has it", c.Name)
		}
	}
	return nil
}

func (c *column) isSound() bool {
	return c.Components >= 0 && c.Components <= mostComponents && slices.IsSorted(c.Knots) && c.isNumeric() == (len(c.Knots) > 0) &&
		!slices.ContainsFunc(c.projection, func(value float32) bool { return !(math.Abs(float64(value)) <= math.MaxFloat32) })
}
