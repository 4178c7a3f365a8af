package model

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/weights"
)

// Snapshot is a model in host memory, as its file holds it. It needs no device and never changes.
type Snapshot struct {
	file       *modelfile.File
	config     Config
	provenance Provenance
	probe      func() error // once
	name       string       // for errors: its file's, or its id
}

// Read reads a model file, and checks that it is whole.
func Read(path string) (*Snapshot, error) {
	file, err := weights.Read(path)
	if err != nil {
		return nil, err
	}
	s, err := parse(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.name = path
	return s, nil
}

// ReadFrom is [Read] for a file of that size anywhere, such as in memory or in an object store.
func ReadFrom(r io.ReaderAt, size int64) (*Snapshot, error) {
	file, err := weights.ReadFrom(r, size)
	if err != nil {
		return nil, err
	}
	return parse(file)
}

// ReadFS is [Read] for a file of a file system, such as an [embed.FS].
func ReadFS(fsys fs.FS, name string) (*Snapshot, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	s, err := readOpened(file)
	if _, named := errors.AsType[*fs.PathError](err); named {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	s.name = name
	return s, nil
}

// readOpened reads in place and on all cores, if the file allows that.
func readOpened(file fs.File) (*Snapshot, error) {
	if r, ok := file.(io.ReaderAt); ok {
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		return ReadFrom(r, info.Size())
	}
	content, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	return ReadFrom(bytes.NewReader(content), int64(len(content)))
}

func parse(file *weights.File) (*Snapshot, error) {
	var config Config
	var provenance Provenance
	err := modelfile.ReadSettings(file, modelfile.Settings{Config: &config, Provenance: &provenance})
	if err != nil {
		return nil, invalid.Errorf("%w", err)
	}
	config.Auto = false // a file has made its choices
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("the model's config: %w", err)
	}
	if provenance.Seen, err = chooseSeen(provenance.Seen, SeenDrop); err != nil {
		return nil, fmt.Errorf("the model's provenance: %w", err)
	}
	contents, err := modelfile.Read(file, config.shape(), provenance.Timed)
	if err != nil {
		return nil, invalid.Errorf("%w", err)
	}
	return newSnapshot(contents, config, provenance), nil
}

// build makes a model of the tensors that put stores, one for each parameter.
func build(contents modelfile.Contents, config Config, provenance Provenance, params []*layers.Param, put func(*weights.File, *layers.Param) error) (*Snapshot, error) {
	config = config.resolved()
	contents.Shape, contents.Timed = config.shape(), provenance.Timed
	file, err := modelfile.Build(contents, modelfile.Settings{Config: config, Provenance: provenance}, params, put)
	if err != nil {
		return nil, err
	}
	return newSnapshot(file, config, provenance), nil
}

func newSnapshot(file *modelfile.File, config Config, provenance Provenance) *Snapshot {
	return &Snapshot{file, config, provenance, sync.OnceValue(func() error { return engine.Probe(file) }), "model " + file.Weights.ID}
}

// check refuses a model that cannot give finite scores.
func (s *Snapshot) check() error {
	if s == nil || s.file == nil {
		return invalid.Errorf("the snapshot holds no model")
	}
	if err := s.probe(); err != nil {
		return invalid.Errorf("%s cannot be used: %w", s.name, err)
	}
	return nil
}

// SaveOptions says how a model file is written.
type SaveOptions struct {
	Plain bool // leave the tensors uncompressed, so that any safetensors reader can use them
}

// Save writes a model file. If it fails or is cancelled, a file already at path stays as it was.
// It refuses a model that cannot give finite scores.
func (s *Snapshot) Save(ctx context.Context, path string, options SaveOptions) error {
	if err := s.check(); err != nil {
		return err
	}
	_, err := weights.Write(ctx, path, s.file.Weights, weights.Options{Plain: options.Plain})
	return err
}

// SaveTo is [Snapshot.Save] to an empty target, which holds a part of the file after an error.
func (s *Snapshot) SaveTo(ctx context.Context, target io.WriterAt, options SaveOptions) error {
	if err := s.check(); err != nil {
		return err
	}
	_, err := weights.WriteTo(ctx, target, s.file.Weights, weights.Options{Plain: options.Plain})
	return err
}

// WriteDOT draws, in Graphviz's language, the graph that answers one request.
func (s *Snapshot) WriteDOT(w io.Writer) error { return engine.WriteDOT(w, s.file) }
