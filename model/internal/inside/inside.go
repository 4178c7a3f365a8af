// Package inside gives training and evaluation the parts of package model's types that users do not see.
package inside

import (
	"context"
	"fmt"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/bridge"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/weights"
)

// File returns a snapshot's contents and tensors, to be read only.
func File(s *model.Snapshot) *modelfile.File { return bridge.File(s) }

// Contents returns those of the model that a call would get now, to be read only.
func Contents(m *model.Model) *modelfile.Contents { return bridge.Contents(m) }

// Shape returns that of a config.
func Shape(config model.Config) arch.Shape { return bridge.Shape(config) }

// Build makes a model of the tensors that put stores, one for each parameter.
func Build(contents modelfile.Contents, config model.Config, provenance model.Provenance, params []*layers.Param, put func(*weights.File, *layers.Param) error) (*model.Snapshot, error) {
	snapshot, err := bridge.Build(contents, config, provenance, params, put)
	return snapshot.(*model.Snapshot), err
}

// Overlay opens a model's network, without copying it, with more items and another blend. Close it before the model.
func Overlay(m *model.Model, contents *modelfile.Contents) (*model.Model, error) {
	overlay, err := bridge.Overlay(m, contents)
	return overlay.(*model.Model), err
}

// WithoutBlend is the [Overlay] of a model's network alone.
func WithoutBlend(m *model.Model) (*model.Model, error) {
	plain := *Contents(m)
	plain.Blend, plain.Counted = nil, nil
	return Overlay(m, &plain)
}

// Probe fails if a model cannot give finite scores.
func Probe(s *model.Snapshot) error { return bridge.Probe(s) }

// Rank finds the place, from 1, of each request's one candidate in the list that Recommend would give, or 0.
func Rank(ctx context.Context, m *model.Model, requests []model.Request) ([]int32, error) {
	return bridge.Rank(ctx, m, requests)
}

// Numbered is a request's items, and its list, as a model numbers them.
type Numbered = bridge.Numbered

// Number gives a request those, until its reply.
func Number(request *model.Request, numbered *Numbered) { bridge.Number(request, numbered) }

// Adjust asks a ranker as a chain does. Each item's score is the ranker's term, and even an unknown item has Tasks.
func Adjust(ctx context.Context, m *model.Model, requests []model.Request) ([]model.Reply, error) {
	replies, err := bridge.Adjust(ctx, m, requests)
	return replies.([]model.Reply), err
}

// Fieldf returns a [*model.FieldError].
func Fieldf(field, format string, args ...any) error {
	return &model.FieldError{Field: field, Message: fmt.Sprintf(format, args...)}
}

// ChooseSeen returns seen, or fallback if it is empty. It refuses other words.
func ChooseSeen(seen, fallback model.Seen) (model.Seen, error) {
	chosen, err := bridge.Seen(string(seen), string(fallback))
	return model.Seen(chosen), err
}
