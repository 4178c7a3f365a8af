package core

import (
	"slices"
	"strings"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/weights"
)

// Description is a summary of a model.
type Description struct {
	ID         string        `json:"id"` // a hash of the contents, which replies carry
	Format     int           `json:"format"`
	Config     arch.Config   `json:"config"`
	Provenance Provenance    `json:"provenance"`
	Signals    *arch.Signals `json:"signals,omitempty"` // of a ranker
	Items      int           `json:"items"`
	Retired    int           `json:"retired,omitempty"` // of the items
	Labelled   bool          `json:"labelled"`
	Parameters int           `json:"parameters"`
	Tensors    []TensorInfo  `json:"tensors"`
	FP8Layers  []string      `json:"fp8_layers"`  // the linear layers that are FP8
	WideLayers []string      `json:"wide_layers"` // the others, which a GPU runs in bf16
}

// TensorInfo describes one parameter.
type TensorInfo struct {
	Name  string `json:"name"`
	DType string `json:"dtype"` // "f32", "bf16" or "fp8"
	Shape []int  `json:"shape"`
}

// TypeName is the name that users know a stored type by.
func TypeName(dtype weights.DType) string {
	if dtype == weights.E4M3 {
		return "fp8"
	}
	return strings.ToLower(string(dtype))
}

// Describe returns a summary of the model.
func (s *Snapshot) Describe() Description {
	d := Description{
		ID: s.file.ID, Format: Format, Config: s.contents.Config, Provenance: s.contents.Provenance, Signals: s.contents.Signals,
		Items: s.contents.Vocabulary.Len(), Retired: s.contents.Vocabulary.Retired, Labelled: s.contents.Vocabulary.Labels != nil,
		FP8Layers: []string{}, WideLayers: []string{},
	}
	network := s.Network()
	for _, p := range network.Params {
		d.Parameters += p.Len()
		d.Tensors = append(d.Tensors, TensorInfo{Name: p.Name, DType: TypeName(s.file.Tensors[p.Name].DType), Shape: p.Shape()})
	}
	for _, linear := range network.Linears {
		if linear.FP8 {
			d.FP8Layers = append(d.FP8Layers, arch.LayerName(linear))
		} else {
			d.WideLayers = append(d.WideLayers, arch.LayerName(linear))
		}
	}
	return d.clone()
}

// clone returns a copy that a caller may change.
func (d Description) clone() Description {
	d.Provenance.Log, d.Signals = slices.Clone(d.Provenance.Log), d.Signals.Clone()
	d.FP8Layers, d.WideLayers, d.Tensors = slices.Clone(d.FP8Layers), slices.Clone(d.WideLayers), slices.Clone(d.Tensors)
	for i := range d.Tensors {
		d.Tensors[i].Shape = slices.Clone(d.Tensors[i].Shape)
	}
	return d
}
