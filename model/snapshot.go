package model

import (
	"context"
	"io"

	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/weights"
)

// Snapshot is a model in host memory, as its file holds it. It needs no device and never changes.
type Snapshot core.Snapshot

type (
	// Description is a summary of a model: its ID, Config, Provenance, number of
	// Items and Parameters, its Tensors, and which layers are FP8.
	Description = core.Description
	// Provenance says what a model was trained on, or that it was imported. docs/model-format.md lists its fields.
	Provenance = core.Provenance
	// TensorInfo gives the Name, DType and Shape of a parameter.
	TensorInfo = core.TensorInfo
)

// Read reads a model file, and checks that it is whole.
func Read(path string) (*Snapshot, error) {
	snapshot, err := core.ReadSnapshot(path)
	return (*Snapshot)(snapshot), err
}

func (s *Snapshot) core() *core.Snapshot { return (*core.Snapshot)(s) }

// SaveOptions says how a model file is written.
type SaveOptions struct {
	Plain bool // leave the tensors uncompressed, so that any safetensors reader can use them
}

// Save writes a model file. If it fails or is cancelled, a file already at path stays as it was.
func (s *Snapshot) Save(ctx context.Context, path string, options SaveOptions) error {
	_, err := weights.Write(ctx, path, s.core().File(), weights.Options{Plain: options.Plain})
	return err
}

// Open copies the model onto a device.
func (s *Snapshot) Open(options Options) (*Model, error) {
	lease, err := core.NewLease(options.Device, options.Deterministic, options.Backend, options.Logger)
	if err != nil {
		return nil, err
	}
	engine, err := core.NewEngine(s.core(), lease, options.limits())
	return (*Model)(engine), err
}

// Describe returns a summary of the model.
func (s *Snapshot) Describe() Description { return s.core().Describe() }

// WriteDOT draws, in Graphviz's language, the graph that answers one request.
func (s *Snapshot) WriteDOT(w io.Writer) error { return s.core().WriteDOT(w) }
