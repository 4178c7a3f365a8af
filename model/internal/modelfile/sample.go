package modelfile

import (
	"fmt"
	"maps"
	"math"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// Sample returns the model cut down to at most so many items: those with the largest
// values in each stretch of the catalogue. It fails if any parameter is not finite.
func (f *File) Sample(items int) (*File, error) {
	network := f.Network()
	table := network.Items.IDs()
	var rows []float32
	for _, p := range network.Params {
		values, err := network.Served(f.Weights, p)
		if err != nil {
			return nil, err
		}
		if !(largest(values) <= math.MaxFloat32) {
			return nil, fmt.Errorf("tensor %q holds NaN or infinity", p.Name)
		}
		if p == table {
			rows = values
		}
	}
	dim, all := f.Shape.Dim, f.Vocabulary.Len()
	items = min(items, all)
	ids, kept := make([]string, items), make([]float32, (arch.FirstItemRow+items)*dim)
	for i := range items {
		best := float32(-1)
		for item := i * all / items; item < (i+1)*all/items; item++ {
			if row := rows[(arch.FirstItemRow+item)*dim:][:dim]; largest(row) > best {
				best, ids[i] = largest(row), f.Vocabulary.IDs[item]
				copy(kept[(arch.FirstItemRow+i)*dim:], row)
			}
		}
	}
	vocabulary, err := vocab.New(ids, nil, nil)
	tensors := maps.Clone(f.Weights.Tensors)
	tensors[table.Name] = weights.FromFloat32(kept, arch.FirstItemRow+items, dim)
	return &File{Contents: Contents{Shape: f.Shape, Timed: f.Timed, Vocabulary: vocabulary, Schema: f.Schema, Actions: f.Actions}, Weights: &weights.File{Tensors: tensors}}, err
}

// largest is the greatest magnitude, or NaN if there is one: magnitudes are ordered as their bits are.
func largest(values []float32) float32 {
	var most uint32
	for _, value := range values {
		most = max(most, math.Float32bits(value)<<1)
	}
	return math.Float32frombits(most >> 1)
}
