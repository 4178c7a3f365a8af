package model

import (
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/weights"
)

// ConvertOptions says how a model's parameters are to be stored.
type ConvertOptions struct {
	// DType is "f32", "bf16", "fp8", or empty to keep each tensor's type. With "fp8",
	// the linear layers that are wide enough to gain become FP8, and all else bf16.
	DType string
	// ForceFP8 makes every linear layer FP8, however narrow.
	ForceFP8 bool
}

// TensorError is what a conversion did to one parameter.
type TensorError struct {
	Name        string  `json:"name"`
	From        string  `json:"from"`
	To          string  `json:"to"`
	BytesBefore int     `json:"bytes_before"` // uncompressed, with any scales
	BytesAfter  int     `json:"bytes_after"`
	MaxAbs      float64 `json:"max_abs"`  // the largest change of a value
	Relative    float64 `json:"relative"` // the L2 norm of the changes over that of the values
}

// Convert returns the model in other types. It refuses weights that hold NaN or infinity.
func (s *Snapshot) Convert(options ConvertOptions) (*Snapshot, []TensorError, error) {
	rest, known := map[string]weights.DType{"": "", "f32": weights.F32, "bf16": weights.BF16, "fp8": weights.BF16}[options.DType]
	if !known {
		return nil, nil, fieldf("dtype", "%q is not f32, bf16 or fp8", options.DType)
	}
	if options.ForceFP8 && options.DType != "fp8" {
		return nil, nil, fieldf("dtype", "forcing FP8 needs the type fp8")
	}
	source, network := s.file.Weights, s.file.Network()
	toFP8 := options.DType == "fp8" && network.ChooseFP8(false, options.ForceFP8)
	var changes []TensorError
	converted, err := build(s.file.Contents, s.config, s.provenance, network.Params, func(file *weights.File, p *layers.Param) error {
		dtype := rest
		if toFP8 && network.IsFP8(p) {
			dtype = weights.E4M3
		} else if dtype == "" {
			dtype = source.Tensors[p.Name].DType
		}
		change, err := convertTensor(file, source, p, dtype)
		changes = append(changes, change)
		return err
	})
	if err != nil {
		return nil, nil, invalid.Errorf("%w", err)
	}
	return converted, changes, nil
}

func storedSize(file *weights.File, p *layers.Param) int {
	return len(file.Tensors[p.Name].Data) + len(file.Tensors[p.Name+weights.ScaleSuffix].Data)
}

func convertTensor(to, from *weights.File, p *layers.Param, dtype weights.DType) (TensorError, error) {
	values, err := from.Float32(p.Name)
	if err != nil {
		return TensorError{}, err
	}
	deviation, err := to.Put(p.Name, dtype, values, p.Shape()...)
	if err != nil {
		return TensorError{}, err
	}
	before, scales := from.Tensors[p.Name], p.Name+weights.ScaleSuffix
	if before.DType == weights.E4M3 && dtype == weights.E4M3 { // quantising again could move a scale's last bit
		to.Tensors[p.Name], to.Tensors[scales], deviation = before, from.Tensors[scales], weights.Deviation{}
	}
	return TensorError{
		Name: p.Name, From: typeName(before.DType), To: typeName(dtype),
		BytesBefore: storedSize(from, p), BytesAfter: storedSize(to, p), MaxAbs: deviation.MaxAbs, Relative: deviation.Relative,
	}, nil
}
