// Package bridge lets training and evaluation reach inside the types of package model, which sets
// these functions. They cannot name its types, so package inside gives them their types back.
package bridge

import (
	"context"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/weights"
)

// The names of the arguments say which of package model's types they are.
var (
	File     func(snapshot any) *modelfile.File
	Contents func(model any) *modelfile.Contents
	Shape    func(config any) arch.Shape
	Build    func(contents modelfile.Contents, config, provenance any, params []*layers.Param, put func(*weights.File, *layers.Param) error) (snapshot any, err error)
	Seen     func(seen, fallback string) (string, error)
	Overlay  func(model any, contents *modelfile.Contents) (any, error)
	Probe    func(snapshot any) error
	Adjust   func(ctx context.Context, model, requests any) (replies any, err error)
	Rank     func(ctx context.Context, model, requests any) ([]int32, error)
)
