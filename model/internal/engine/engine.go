// Package engine runs models on a device: it queues their queries, merges them into batches and keeps their KV caches.
package engine

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/lease"
)

var (
	// ErrClosed is the error of a model or trainer that has been closed.
	ErrClosed = errors.New("the model is closed")
	// ErrOverloaded is the error of a call that finds the queue full.
	ErrOverloaded = errors.New("the model is overloaded: too many calls are waiting")
)

// Engine is the one scheduler of all models on a device. It ends with the last of their slots.
type Engine struct {
	lease   lease.Lease
	info    kernels.Info
	queue   queue
	stopped chan struct{} // closed when the dispatcher has ended
	batches int64         // the dispatcher's count
	slots   atomic.Int32
	lost    atomic.Pointer[error]

	turn  sync.Mutex // held by whoever uses the device, or what follows
	arena *graph.Arena
}

// Start starts an engine with one model. It takes over the lease, even if it fails.
func Start(device lease.Lease, m Model, limits Limits) (*Slot, error) {
	e := &Engine{lease: device, info: device.Device.Info(), arena: graph.NewArena(device.Device), stopped: make(chan struct{})}
	e.queue.changed.L = &e.queue.mutex
	go e.dispatch()
	return e.open(limits, func(s *Slot) (*Version, error) { return s.load(m) })
}

// Info describes the device.
func (e *Engine) Info() kernels.Info { return e.info }

// RunsBeside reports whether the host is free while the device works.
func (e *Engine) RunsBeside() bool { return !onHost(e.info) }

// Err is the error, if any, after which the device can do no more.
func (e *Engine) Err() error {
	if lost := e.lost.Load(); lost != nil {
		return *lost
	}
	return nil
}

// watch returns an error, and keeps it if it was the end of the device.
func (e *Engine) watch(err error) error {
	if errors.Is(err, kernels.ErrDeviceLost) {
		e.lost.CompareAndSwap(nil, new(err))
	}
	return err
}

// exclusively runs a function between two batches.
func (e *Engine) exclusively(use func(kernels.Device) error) error {
	e.turn.Lock()
	defer e.turn.Unlock()
	return use(e.lease.Device)
}

func (e *Engine) leave() error {
	if e.slots.Add(-1) > 0 {
		return nil
	}
	e.queue.update(func() { e.queue.stopped = true })
	<-e.stopped
	e.arena.Free()
	return e.lease.Close()
}
