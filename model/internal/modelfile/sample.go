package modelfile

import (
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/layers"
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
		if p == table {
			rows = values
		} else if !isFinite(largest(values)) {
			return nil, notFinite(p)
		}
	}
	dim, all := f.Shape.Dim, f.Vocabulary.Len()
	items = min(items, all)
	ids, kept := make([]string, items), make([]float32, (arch.FirstItemRow+items)*dim)
	most := make([]float32, items)
	spread.Ranges(items, time.Duration(len(rows)), func(first, end int) {
		for i := first; i < end; i++ {
			chosen, best := 0, float32(-1)
			for item := i * all / items; item < (i+1)*all/items && isFinite(best); item++ {
				if size := largest(rows[(arch.FirstItemRow+item)*dim:][:dim]); !(size <= best) {
					chosen, best = item, size
				}
			}
			ids[i], most[i] = f.Vocabulary.IDs[chosen], best
			copy(kept[(arch.FirstItemRow+i)*dim:][:dim], rows[(arch.FirstItemRow+chosen)*dim:])
		}
	})
	if !isFinite(largest(most)) || !isFinite(largest(rows[:arch.FirstItemRow*dim])) {
		return nil, notFinite(table)
	}
	vocabulary, err := vocab.New(ids, nil, nil)
	tensors := maps.Clone(f.Weights.Tensors)
	tensors[table.Name] = weights.FromFloat32(kept, arch.FirstItemRow+items, dim)
	return &File{Contents: Contents{Shape: f.Shape, Timed: f.Timed, Vocabulary: vocabulary, Schema: f.Schema, Actions: f.Actions}, Weights: &weights.File{Tensors: tensors}}, err
}

func isFinite(magnitude float32) bool { return magnitude <= math.MaxFloat32 }

func notFinite(p *layers.Param) error { return fmt.Errorf("tensor %q holds NaN or infinity", p.Name) }

// largest is the greatest magnitude, or NaN if there is one: magnitudes are ordered as their bits are.
func largest(values []float32) float32 {
	var most uint32
	for _, value := range values {
		most = max(most, math.Float32bits(value)<<1)
	}
	return math.Float32frombits(most >> 1)
}
