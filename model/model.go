// Package model loads a sequential recommender and serves it, on a GPU or the CPU.
// Package train makes one from a log.
package model

import (
	"context"
	"log/slog"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
)

// Errors to test for with errors.Is.
var (
	ErrInvalid    = kernels.ErrInvalid // the input was refused
	ErrOverloaded = core.ErrOverloaded // Options.MaxQueue calls are in progress
	ErrClosed     = core.ErrClosed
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
	// Those who share one must not use it at the same time, and a
	// cancelled call may leave it in use until Close.
	Backend kernels.Device
	// Logger, if set, is told which device "auto" chose, and gets warnings.
	Logger *slog.Logger
	// MaxQueue is the most calls in progress at once, by default 4,096. A batch is one call.
	MaxQueue int
	// CacheBytes is the device memory set aside for the keys and values of users' histories, so
	// that only new events are computed. Requests with a User use it. By default there is none.
	CacheBytes int
}

// OpenDevice opens a device named as in [Options], and says why it is that one.
func OpenDevice(name string) (device kernels.Device, reason string, err error) {
	return core.OpenDevice(name, false)
}

// Model is a model on a device. It is safe for concurrent use: calls that arrive while
// the device is busy run as one batch, and a call that finds it idle starts at once.
type Model core.Engine

func (o Options) limits() core.Limits {
	return core.Limits{MaxQueue: o.MaxQueue, CacheBytes: o.CacheBytes}
}

// Load reads a model file onto a device.
func Load(path string, options Options) (*Model, error) {
	snapshot, err := Read(path)
	if err != nil {
		return nil, err
	}
	return snapshot.Open(options)
}

func (m *Model) engine() *core.Engine { return (*core.Engine)(m) }

// ID is the version of the model that a call would get now, as its reply names it.
func (m *Model) ID() string { return m.engine().ID() }

// Describe returns a summary of the model.
func (m *Model) Describe() Description { return m.engine().Current().Describe() }

// Knows reports whether an item is in the model's catalogue.
func (m *Model) Knows(item string) bool {
	_, known := m.engine().Contents().Vocabulary.Find(item)
	return known
}

// Device describes the device that the model runs on.
func (m *Model) Device() kernels.Info { return m.engine().Info() }

// Warm answers one made-up request. A GPU loads its kernels at the first, which may take
// seconds, so a service calls this before it says that it is ready.
func (m *Model) Warm(ctx context.Context) error {
	contents := m.engine().Contents()
	item := contents.Vocabulary.IDs[:1]
	request, q := Request{History: []Event{{Item: item[0], Time: time.Unix(0, 0)}}, Candidates: item}, recommending
	if contents.Signals != nil {
		q = scoring
	}
	_, err := m.askOne(ctx, q, request)
	return err
}

// Stats counts a model's work since it was opened, through any reloads: the Calls in progress; the Batches run,
// with their Requests, computed Events and CachedEvents; and the CacheUsers, CacheBytes and Evictions.
type Stats = core.Stats

// Stats returns the counts so far.
func (m *Model) Stats() Stats { return m.engine().Stats() }

// Reload replaces the model with that of a file, as [Model.Replace] does.
func (m *Model) Reload(path string) error {
	snapshot, err := Read(path)
	if err != nil {
		return err
	}
	return m.Replace(snapshot)
}

// Replace gives later calls another model, while those in progress finish on the old
// one. The device holds both until then. If it fails, the old model goes on serving.
func (m *Model) Replace(snapshot *Snapshot) error {
	return m.engine().Reload(snapshot.core())
}

// Close waits for the calls in progress, and frees the model. Later calls return [ErrClosed].
func (m *Model) Close() error { return m.engine().Close() }
