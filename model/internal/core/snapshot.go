package core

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
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// Format is the version of what a model file holds.
const Format = 1

// The keys of a model file's metadata.
const (
	formatKey     = "transducer.format"
	configKey     = "transducer.config"
	provenanceKey = "transducer.provenance"
	signalsKey    = "transducer.signals"
)

// Contents is everything about a model but its weights.
type Contents struct {
	Config     arch.Config
	Provenance Provenance
	Vocabulary *vocab.Vocabulary
	Signals    *arch.Signals // nil unless the model is a ranker
}

// Network declares the model's layers for so many items.
func (c *Contents) Network(items int) *arch.Network {
	if c.Signals != nil {
		return arch.NewRanker(c.Config, items, c.Signals)
	}
	return arch.New(c.Config, items)
}

// Snapshot is a model in host memory. It never changes.
type Snapshot struct {
	contents Contents
	file     *weights.File
}

// NewSnapshot makes a model of contents and the tensors that put stores, one for each parameter.
func NewSnapshot(contents Contents, params []*layers.Param, put func(*weights.File, *layers.Param) error) (*Snapshot, error) {
	contents.Config = arch.Resolved(contents.Config)
	config, configErr := json.Marshal(contents.Config)
	provenance, provenanceErr := json.Marshal(contents.Provenance)
	if err := errors.Join(configErr, provenanceErr); err != nil {
		return nil, err
	}
	file := &weights.File{
		Metadata: map[string]string{formatKey: strconv.Itoa(Format), configKey: string(config), provenanceKey: string(provenance)},
		Tensors:  map[string]weights.Tensor{},
	}
	if contents.Signals != nil {
		signals, err := json.Marshal(contents.Signals)
		if err != nil {
			return nil, err
		}
		file.Metadata[signalsKey] = string(signals)
	}
	contents.Vocabulary.Store(file.Tensors)
	for _, p := range params {
		if err := put(file, p); err != nil {
			return nil, err
		}
	}
	file.ID = file.ContentID()
	return &Snapshot{contents: contents, file: file}, nil
}

// ReadSnapshot reads a model file, and checks that it holds a whole model.
func ReadSnapshot(path string) (*Snapshot, error) {
	file, err := weights.Read(path)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{file: file}
	if err := s.parse(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, invalid{err})
	}
	return s, nil
}

func (s *Snapshot) parse() (err error) {
	switch format := s.file.Metadata[formatKey]; {
	case format == "":
		return errors.New("it is a safetensors file, but not a Transducer model; a checkpoint must be imported first")
	case format != strconv.Itoa(Format):
		return fmt.Errorf("the model has format %.20q, and this version of Transducer reads format %d", format, Format)
	case s.file.ID == "":
		return errors.New("the model has lost its checksums")
	}
	if err := json.Unmarshal([]byte(s.file.Metadata[configKey]), &s.contents.Config); err != nil {
		return fmt.Errorf("the model's config: %w", err)
	}
	if err := s.contents.Config.Validate(); err != nil {
		return fmt.Errorf("the model's config: %w", err)
	}
	provenance := &s.contents.Provenance
	if err := json.Unmarshal([]byte(s.file.Metadata[provenanceKey]), provenance); err != nil {
		return fmt.Errorf("the model's provenance: %w", err)
	}
	if provenance.Seen, err = ChooseSeen(provenance.Seen, SeenDrop); err != nil {
		return fmt.Errorf("the model's provenance: %w", err)
	}
	if s.contents.Config.Architecture == arch.Ranker {
		s.contents.Signals = &arch.Signals{}
		if err := cmp.Or(json.Unmarshal([]byte(s.file.Metadata[signalsKey]), s.contents.Signals), s.contents.Signals.Validate()); err != nil {
			return fmt.Errorf("the ranker's signals: %w", err)
		}
	}
	if s.contents.Vocabulary, err = vocab.Load(s.file.Tensors); err != nil {
		return err
	}
	for _, p := range s.Network().Params {
		if err := s.checkParam(p); err != nil {
			return err
		}
	}
	return nil
}

func (s *Snapshot) checkParam(p *layers.Param) error {
	shape := p.Shape()
	if s.file.Tensors[p.Name].DType != weights.E4M3 || len(shape) != 2 {
		return s.checkTensor(p.Name, shape, weights.F32, weights.BF16, weights.F16)
	}
	scaleRows, scaleCols := kernels.Block128x128.Grid(shape[0], shape[1])
	return cmp.Or(
		s.checkTensor(p.Name, shape, weights.E4M3),
		s.checkTensor(p.Name+weights.ScaleSuffix, []int{scaleRows, scaleCols}, weights.F32),
	)
}

func (s *Snapshot) checkTensor(name string, shape []int, dtypes ...weights.DType) error {
	switch tensor, found := s.file.Tensors[name]; {
	case !found:
		return fmt.Errorf("tensor %q is missing", name)
	case !slices.Equal(tensor.Shape, shape):
		return fmt.Errorf("tensor %q has shape %v, and the model needs %v", name, tensor.Shape, shape)
	case !slices.Contains(dtypes, tensor.DType):
		return fmt.Errorf("tensor %q has type %s, and the model needs one of %v", name, tensor.DType, dtypes)
	}
	return nil
}

// Contents returns all but the weights.
func (s *Snapshot) Contents() Contents { return s.contents }

// File returns the model as its file holds it, to be read only.
func (s *Snapshot) File() *weights.File { return s.file }

// Network declares the model's layers afresh, with FP8 on in those that are stored so.
func (s *Snapshot) Network() *arch.Network {
	network := s.contents.Network(s.contents.Vocabulary.Len())
	for _, linear := range network.Linears {
		linear.FP8 = s.file.Tensors[linear.Weight.Name].DType == weights.E4M3
	}
	return network
}
