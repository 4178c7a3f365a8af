package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model/internal/modelfile"
)

const defaultMaxQueue = 4096

// Limits bound what a slot holds. Neither is negative.
type Limits struct {
	MaxQueue   int // calls in progress; 0 is the default
	CacheBytes int // 0 is no cache
}

// Slot serves one model at a time on an engine. It is safe for concurrent use.
type Slot struct {
	*Engine
	maxQueue int64
	Counters Counters

	changing sync.Mutex // held through a Replace or a Close
	loads    int
	lender   *Call // that keeps an overlay's weights loaded

	cacheMemory kernels.Buffer // nil without a cache
	cache       userCache      // the dispatcher's

	admission sync.Mutex // orders the start of a call and a change of these two
	current   atomic.Pointer[Version]
	closed    bool
}

// Counters count a slot's work since it was opened.
type Counters struct {
	Calls, Batches, Requests, Events, CachedEvents atomic.Int64
	CacheUsers, CacheBytes, Evictions              atomic.Int64
}

// Beside loads another model onto this one's engine.
func (s *Slot) Beside(m Model, limits Limits) (*Slot, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	return s.open(limits, func(slot *Slot) (*Version, error) { return slot.load(m) })
}

// Overlay opens the current model's network with other contents, whose items start with the network's.
// The weights are shared, so this slot cannot be closed or replaced until the overlay is closed.
func (s *Slot) Overlay(contents *modelfile.Contents, scorings []Scoring, owner any) (*Slot, error) {
	call, err := s.Begin(context.Background())
	if err != nil {
		return nil, err
	}
	overlay, err := s.open(Limits{}, func(slot *Slot) (*Version, error) {
		return slot.complete(slot.newVersion(Model{Owner: owner}, contents, call.network), scorings, nil)
	})
	if err != nil {
		call.End()
		return nil, err
	}
	overlay.lender = call
	return overlay, nil
}

func (e *Engine) open(limits Limits, load func(*Slot) (*Version, error)) (_ *Slot, err error) {
	e.slots.Add(1)
	s := &Slot{Engine: e, maxQueue: int64(cmp.Or(limits.MaxQueue, defaultMaxQueue))}
	s.cache.counters = &s.Counters
	if limits.CacheBytes > 0 {
		err := e.exclusively(func(device kernels.Device) (err error) {
			s.cacheMemory, err = device.Alloc(limits.CacheBytes)
			return err
		})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("the cache: %w", err), e.leave())
		}
	}
	version, err := load(s)
	if err != nil {
		return nil, errors.Join(err, s.free())
	}
	s.current.Store(version)
	return s, nil
}

// Current is the model that a call would get now.
func (s *Slot) Current() *Version { return s.current.Load() }

// Replace loads a model beside the current one, gives it to later calls, and frees
// the old one once its calls have ended. If it fails, nothing changes.
func (s *Slot) Replace(m Model) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.closed {
		return ErrClosed
	}
	version, err := s.load(m)
	if err != nil {
		return err
	}
	s.admission.Lock()
	old := s.current.Swap(version)
	s.admission.Unlock()
	s.retire(old)
	return nil
}

func (s *Slot) retire(version *Version) {
	version.calls.Wait()
	s.turn.Lock()
	defer s.turn.Unlock()
	version.free()
}

// Close refuses new calls, waits for those in progress and frees everything. Calling it again does nothing.
func (s *Slot) Close() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.closed {
		return nil
	}
	s.admission.Lock()
	s.closed = true
	s.admission.Unlock()
	s.retire(s.Current())
	return s.free()
}

func (s *Slot) free() error {
	if s.lender != nil {
		s.lender.End()
	}
	if s.cacheMemory != nil {
		s.turn.Lock()
		s.cacheMemory.Free()
		s.turn.Unlock()
	}
	return s.leave()
}
