package modelfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/catalogue"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/itemfeatures"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/internal/tally"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// The names of the records of events.
const (
	learntName  = "learnt"
	countedName = "counted"
)

// ReadSettings refuses a file that is no model of a known format, and decodes its settings.
func ReadSettings(file *weights.File, into Settings) error {
	switch text := file.Metadata[formatKey]; {
	case text == "":
		return errors.New("it is a safetensors file, but not a Transducer model; a checkpoint must be imported first")
	case formatOf(file) < 1 || formatOf(file) > Format:
		return fmt.Errorf("the model has format %.20q, and this version of Transducer reads formats 1 to %d", text, Format)
	case file.ID == "":
		return errors.New("the model has lost its checksums")
	}
	if err := json.Unmarshal([]byte(file.Metadata[configKey]), into.Config); err != nil {
		return fmt.Errorf("the model's config: %w", err)
	}
	if err := json.Unmarshal([]byte(file.Metadata[provenanceKey]), into.Provenance); err != nil {
		return fmt.Errorf("the model's provenance: %w", err)
	}
	return nil
}

func formatOf(file *weights.File) int {
	format, _ := strconv.Atoi(file.Metadata[formatKey]) // 0 is none
	return format
}

// Read checks that a file holds a whole model of the valid shape that its settings give.
func Read(file *weights.File, shape arch.Shape, timed bool) (_ *File, err error) {
	f := &File{Contents: Contents{Shape: shape, Timed: timed}, Format: formatOf(file), Weights: file}
	if shape.Architecture == arch.Ranker {
		f.Schema = &features.Schema{}
		if err := cmp.Or(json.Unmarshal([]byte(file.Metadata[schemaKey]), f.Schema), f.Schema.Validate()); err != nil {
			return nil, fmt.Errorf("the ranker's signals: %w", err)
		}
	}
	if f.Actions, err = features.LoadActions(file.Metadata[actionsKey]); err != nil {
		return nil, err
	}
	if f.Vocabulary, err = vocab.Load(file.Tensors); err != nil {
		return nil, err
	}
	if f.Learnt, err = learnt.Load(file.Tensors, learntName); err != nil {
		return nil, err
	}
	if f.Counted, err = learnt.Load(file.Tensors, countedName); err != nil {
		return nil, err
	}
	if f.Blend, err = blend.Load(file, f.Vocabulary.Len()); err != nil {
		return nil, err
	}
	if f.Tallies, err = tally.Load(file); err != nil {
		return nil, err
	}
	if f.Catalogue, err = catalogue.Load(file, f.Vocabulary.Len()); err != nil {
		return nil, err
	}
	if f.ItemFeatures, err = itemfeatures.Load(file, f.Catalogue); err != nil {
		return nil, err
	}
	if weighed := f.Schema != nil && f.Schema.Retriever != nil && f.Schema.Retriever.UsesTallies(); weighed != (f.Tallies != nil) {
		return nil, errors.New("the model has only one of tallies and their weights")
	}
	for _, p := range f.Network().Params {
		if err := f.checkParam(p); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *File) checkParam(p *layers.Param) error {
	shape := p.Shape()
	if f.Weights.Tensors[p.Name].DType != weights.E4M3 || len(shape) != 2 {
		return f.checkTensor(p.Name, shape, weights.F32, weights.BF16, weights.F16)
	}
	scaleRows, scaleCols := kernels.Block128x128.Grid(shape[0], shape[1])
	return cmp.Or(
		f.checkTensor(p.Name, shape, weights.E4M3),
		f.checkTensor(p.Name+weights.ScaleSuffix, []int{scaleRows, scaleCols}, weights.F32),
	)
}

func (f *File) checkTensor(name string, shape []int, dtypes ...weights.DType) error {
	switch tensor, found := f.Weights.Tensors[name]; {
	case !found:
		return fmt.Errorf("tensor %q is missing", name)
	case !slices.Equal(tensor.Shape, shape):
		return fmt.Errorf("tensor %q has shape %v, and the model needs %v", name, tensor.Shape, shape)
	case !slices.Contains(dtypes, tensor.DType):
		return fmt.Errorf("tensor %q has type %s, and the model needs one of %v", name, tensor.DType, dtypes)
	}
	return nil
}
