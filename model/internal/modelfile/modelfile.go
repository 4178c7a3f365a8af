// Package modelfile says what a model file holds, in each of its versions. docs/model-format.md describes it.
package modelfile

import (
	"encoding/json"
	"errors"
	"strconv"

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

// Format is the newest version. A model is written in the oldest that holds all of it, so an import is in format 1.
const Format = 4

// The keys of a model file's metadata.
const (
	formatKey     = "transducer.format"
	configKey     = "transducer.config"
	provenanceKey = "transducer.provenance"
	schemaKey     = "transducer.signals"
	actionsKey    = "transducer.actions"
)

// Contents is everything that decides a model's answers but its weights, and the events that it has learnt.
type Contents struct {
	Shape      arch.Shape
	Timed      bool
	Vocabulary *vocab.Vocabulary
	Schema     *features.Schema  // a ranker's
	Actions    *features.Actions // nil unless a retrieval model reads them
	Learnt     *learnt.Record    // nil in an import, and in format 1
	Blend      *blend.Blend      // nil in a model without one
	Tallies    *tally.Tallies    // nil unless a ranker for a retriever gains by them
	Counted    *learnt.Record    // the events in the blend's counts or in the tallies; nil if they are those of Learnt
	Catalogue  *catalogue.Table  // a row for each item; nil in a model without one
	// ItemFeatures is what the network reads of the catalogue, or nil if that is nothing.
	ItemFeatures *itemfeatures.Schema
}

func (c *Contents) format() int {
	switch {
	case c.Tallies != nil:
		return 4
	case c.Catalogue != nil || c.Actions != nil || c.Schema != nil && c.Schema.Retriever != nil || c.Shape.WindowSlack > 0:
		return 3
	case c.Learnt != nil || c.Blend != nil:
		return 2
	}
	return 1
}

// Features says what the model reads.
func (c *Contents) Features() *features.Spec {
	spec := &features.Spec{Vocabulary: c.Vocabulary, Schema: c.Schema, Actions: c.Actions, MaxLen: c.Shape.MaxLen, Slack: c.Shape.WindowSlack, Timed: c.Timed}
	if c.ItemFeatures != nil {
		spec.Described = c.isDescribed
	}
	return spec
}

// Declare declares the model's layers for so many items.
func (c *Contents) Declare(items int) *arch.Network {
	if c.Schema != nil {
		return c.withItemFeatures(arch.NewRanker(c.Shape, items, c.Schema.Sizes()))
	}
	return c.withItemFeatures(arch.New(c.Shape, items).WithActions(c.Actions.Len(), c.Shape.Dim))
}

// File is a model in host memory. It never changes.
type File struct {
	Contents
	Format  int
	Weights *weights.File
}

// Settings are the parts of a model that are only JSON to this package. Reading needs pointers.
type Settings struct{ Config, Provenance any }

// Build makes a model of the tensors that put stores, one for each parameter.
func Build(contents Contents, settings Settings, params []*layers.Param, put func(*weights.File, *layers.Param) error) (*File, error) {
	format := contents.format()
	file := &weights.File{Metadata: map[string]string{formatKey: strconv.Itoa(format)}, Tensors: map[string]weights.Tensor{}}
	parts := map[string]any{configKey: settings.Config, provenanceKey: settings.Provenance}
	if contents.Schema != nil {
		parts[schemaKey] = contents.Schema
	}
	if contents.Actions != nil {
		parts[actionsKey] = contents.Actions
	}
	for key, part := range parts {
		text, err := json.Marshal(part)
		if err != nil {
			return nil, err
		}
		file.Metadata[key] = string(text)
	}
	contents.Vocabulary.Store(file.Tensors)
	contents.Tallies.Store(file)
	contents.Learnt.Store(file.Tensors, learntName)
	contents.Counted.Store(file.Tensors, countedName)
	if err := errors.Join(contents.Blend.Store(file), contents.Catalogue.Store(file), contents.ItemFeatures.Store(file)); err != nil {
		return nil, err
	}
	for _, p := range params {
		if err := put(file, p); err != nil {
			return nil, err
		}
	}
	file.ID = file.ContentID()
	return &File{Contents: contents, Format: format, Weights: file}, nil
}

// Network declares the model's layers afresh, with FP8 on in those that are stored so.
func (f *File) Network() *arch.Network {
	network := f.Declare(f.Vocabulary.Len())
	for _, linear := range network.Linears {
		linear.FP8 = f.Weights.Tensors[linear.Weight.Name].DType == weights.E4M3
	}
	return network
}

// CopyParam is a put for [Build] that keeps one of this model's parameters as it is.
func (f *File) CopyParam(to *weights.File, p *layers.Param) error {
	for _, name := range []string{p.Name, p.Name + weights.ScaleSuffix} {
		if tensor, found := f.Weights.Tensors[name]; found {
			to.Tensors[name] = tensor
		}
	}
	return nil
}
