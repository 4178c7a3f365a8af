package core

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

const defaultMaxQueue = 4096

// Limits bound what an engine holds.
type Limits struct {
	MaxQueue   int // calls in progress; 0 is the default
	CacheBytes int // 0 is no cache
}

// Engine serves one model at a time on a device. It is safe for concurrent use.
type Engine struct {
	lease    Lease
	info     kernels.Info
	maxQueue int64
	warned   sync.Map
	counters counters
	queue    queue
	stopped  chan struct{} // closed when the dispatcher has ended

	changing sync.Mutex // held through a Reload or a Close
	loads    int

	cacheMemory kernels.Buffer // nil without a cache
	cache       userCache      // the dispatcher's, as is the next
	chunks      int64

	admission sync.Mutex // orders the start of a call and a change of these two
	current   atomic.Pointer[Version]
	closed    bool

	turn  sync.Mutex // held by whoever uses the device, or what follows
	arena *graph.Arena
}

// Stats counts an engine's work since it started.
type Stats struct {
	Calls    int64 // in progress now
	Batches  int64 // run on the device
	Requests int64 // in those batches
	Events   int64 // that they computed, with a ranker's candidates

	CachedEvents           int64 // that they read from the cache instead
	CacheUsers, CacheBytes int64 // in the cache now
	Evictions              int64 // of users, to make room
}

type counters struct{ calls, batches, requests, events, cachedEvents atomic.Int64 }

// NewEngine loads a model onto the leased device. It takes over the lease, even if it fails.
func NewEngine(s *Snapshot, lease Lease, limits Limits) (*Engine, error) {
	e := &Engine{
		lease: lease, info: lease.Device.Info(), maxQueue: int64(cmp.Or(limits.MaxQueue, defaultMaxQueue)),
		arena: graph.NewArena(lease.Device), stopped: make(chan struct{}),
	}
	if err := e.open(s, limits); err != nil {
		return nil, errors.Join(err, e.free())
	}
	e.queue.changed.L = &e.queue.mutex
	go e.dispatch()
	return e, nil
}

func (e *Engine) open(s *Snapshot, limits Limits) (err error) {
	switch {
	case limits.MaxQueue < 0:
		return arch.Fieldf("max_queue", "%d is negative", limits.MaxQueue)
	case limits.CacheBytes < 0:
		return arch.Fieldf("cache", "%d is negative", limits.CacheBytes)
	case limits.CacheBytes > 0:
		if e.cacheMemory, err = e.lease.Device.Alloc(limits.CacheBytes); err != nil {
			return fmt.Errorf("the cache: %w", err)
		}
	}
	version, err := e.load(s)
	e.current.Store(version)
	return err
}

// Current is the model that a call would get now.
func (e *Engine) Current() *Version { return e.current.Load() }

// Contents returns all but the weights of the current model, to be read only.
func (e *Engine) Contents() *Contents { return &e.Current().Contents }

// ID is the hash of the current model.
func (e *Engine) ID() string { return e.Current().ID() }

// Info describes the device.
func (e *Engine) Info() kernels.Info { return e.info }

// Stats returns the counts so far.
func (e *Engine) Stats() Stats {
	c := &e.counters
	return Stats{
		Calls: c.calls.Load(), Batches: c.batches.Load(), Requests: c.requests.Load(), Events: c.events.Load(), CachedEvents: c.cachedEvents.Load(),
		CacheUsers: e.cache.held.Load(), CacheBytes: e.cache.bytes.Load(), Evictions: e.cache.evictions.Load(),
	}
}

// WarnOnce logs a message the first time that it is given.
func (e *Engine) WarnOnce(message string) {
	if _, before := e.warned.LoadOrStore(message, true); !before {
		e.lease.Logger.Warn(message)
	}
}

// Reload loads a model beside the current one, gives it to later calls, and frees
// the old one once its calls have ended. If it fails, nothing changes.
func (e *Engine) Reload(s *Snapshot) error {
	e.changing.Lock()
	defer e.changing.Unlock()
	if e.closed {
		return ErrClosed
	}
	version, err := e.load(s)
	if err != nil {
		return err
	}
	e.admission.Lock()
	old := e.current.Swap(version)
	e.admission.Unlock()
	e.retire(old)
	return nil
}

func (e *Engine) retire(version *Version) {
	version.calls.Wait()
	e.turn.Lock()
	defer e.turn.Unlock()
	version.free()
}

// Close refuses new calls, waits for those in progress and frees everything. Calling it again does nothing.
func (e *Engine) Close() error {
	e.changing.Lock()
	defer e.changing.Unlock()
	if e.closed {
		return nil
	}
	e.admission.Lock()
	e.closed = true
	e.admission.Unlock()
	e.retire(e.Current())
	e.queue.update(func() { e.queue.stopped = true })
	<-e.stopped
	return e.free()
}

func (e *Engine) free() error {
	if e.cacheMemory != nil {
		e.cacheMemory.Free()
	}
	e.arena.Free()
	return e.lease.Close()
}
