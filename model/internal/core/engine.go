package core

import (
	"errors"
	"sync"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/weights"
)

// ErrClosed is the error of a model or trainer that has been closed.
var ErrClosed = errors.New("the model is closed")

// Engine is a model on a device, ready for inference. It is safe for concurrent use.
type Engine struct {
	contents    Contents
	description Description
	info        kernels.Info
	chunkRows   int
	warned      sync.Map

	mutex     sync.Mutex // guards the device, and all below
	closed    bool
	lease     Lease
	network   *arch.Network
	weights   *layers.Weights
	unitItems kernels.Tensor
	arena     *graph.Arena
	plans     graph.Cache[searchKey, *searchPlan]
}

// NewEngine loads a model onto the leased device. It takes over the lease, even if it fails.
func NewEngine(s *Snapshot, lease Lease) (*Engine, error) {
	e := &Engine{
		contents: s.contents, description: s.Describe(), info: lease.Device.Info(),
		lease: lease, network: s.Network(), weights: layers.NewWeights(lease.Device), arena: graph.NewArena(lease.Device),
	}
	e.chunkRows = chunkRows(e.contents.Config, e.info)
	if err := e.load(s.file); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Engine) load(file *weights.File) (err error) {
	for _, linear := range e.network.Linears {
		linear.FP8 = linear.FP8 && e.info.FP8
	}
	for _, p := range e.network.Params {
		if err := e.loadParam(file, p); err != nil {
			return err
		}
	}
	items := e.network.Items.Tensor()
	if e.unitItems, err = e.weights.NewTensor(items.Type, items.Rows, items.Cols); err != nil {
		return err
	}
	if err := e.lease.Device.Norm(kernels.Norm{Kind: arch.UnitNorm.Kind, Eps: arch.UnitNorm.Eps, X: items, Out: e.unitItems}); err != nil {
		return err
	}
	return e.lease.Device.Wait()
}

func (e *Engine) loadParam(file *weights.File, p *layers.Param) error {
	if e.network.IsFP8(p) {
		scales, err := file.Float32(p.Name + weights.ScaleSuffix)
		if err != nil {
			return err
		}
		return e.weights.LoadFP8(p, file.Tensors[p.Name].Data, scales)
	}
	values, err := file.Float32(p.Name, p.Shape()...)
	if err != nil {
		return err
	}
	return e.weights.Load(p, values)
}

// Contents returns all but the weights, to be read only.
func (e *Engine) Contents() *Contents { return &e.contents }

// ID is the hash of the model.
func (e *Engine) ID() string { return e.description.ID }

// Describe returns a summary of the model.
func (e *Engine) Describe() Description { return e.description.clone() }

// Info describes the device.
func (e *Engine) Info() kernels.Info { return e.info }

// WarnOnce logs a message the first time that it is given.
func (e *Engine) WarnOnce(message string) {
	if _, before := e.warned.LoadOrStore(message, true); !before {
		e.lease.Logger.Warn(message)
	}
}

// Close waits for the call in progress and frees everything. Calling it again does nothing.
func (e *Engine) Close() error {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.closed {
		return nil
	}
	e.closed = true
	e.plans.Free()
	e.arena.Free()
	e.weights.Free()
	return e.lease.Close()
}
