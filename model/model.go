// Package model loads a sequential recommender and serves it, on a GPU or the CPU.
// Package train makes one from a log.
package model

import (
	"log/slog"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
)

// Errors to test for with errors.Is.
var (
	ErrInvalid = kernels.ErrInvalid // the input was refused
	ErrClosed  = core.ErrClosed
)

// FieldError is an [ErrInvalid] whose Field names a part of a request or a
// configuration as its JSON does, such as "history[1].time", and whose Message gives the cause.
type FieldError = arch.FieldError

// Options says where a model runs. The zero value picks the best device.
type Options struct {
	// Device is "auto" (or empty), "cpu", "cuda" or "cuda:N". Only "auto" falls back to the CPU.
	Device string
	// Deterministic makes training on a GPU repeat bit for bit, at some cost in speed.
	// The CPU always does. It excludes Backend.
	Deterministic bool
	// Backend, if set, is an open device to use instead. Close leaves it open.
	// Those who share one must not use it at the same time.
	Backend kernels.Device
	// Logger, if set, is told which device "auto" chose, and gets warnings.
	Logger *slog.Logger
}

// OpenDevice opens a device named as in [Options], and says why it is that one.
func OpenDevice(name string) (device kernels.Device, reason string, err error) {
	return core.OpenDevice(name, false)
}

// Model is a model on a device. It is safe for concurrent use.
type Model core.Engine

// Load reads a model file onto a device.
func Load(path string, options Options) (*Model, error) {
	snapshot, err := Read(path)
	if err != nil {
		return nil, err
	}
	return snapshot.Open(options)
}

func (m *Model) engine() *core.Engine { return (*core.Engine)(m) }

// Describe returns a summary of the model.
func (m *Model) Describe() Description { return m.engine().Describe() }

// Knows reports whether an item is in the model's catalogue.
func (m *Model) Knows(item string) bool {
	_, known := m.engine().Contents().Vocabulary.Find(item)
	return known
}

// Device describes the device that the model runs on.
func (m *Model) Device() kernels.Info { return m.engine().Info() }

// Close waits for the call that is running, and frees the model. Later calls return [ErrClosed].
func (m *Model) Close() error { return m.engine().Close() }
