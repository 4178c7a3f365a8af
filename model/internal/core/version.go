package core

import (
	"sync"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/weights"
)

// largeParam is the most values that are converted while other calls wait for the device.
const largeParam = 1 << 16

// Version is one model in an engine's memory.
type Version struct {
	Contents    Contents // to be read only
	description Description
	serial      int // from 1, in the order of loading
	layout      cacheLayout
	chunkRows   int
	calls       sync.WaitGroup

	network      *arch.Network
	small, large *layers.Weights
	catalogue    catalogue
	plans        [modes]graph.Cache[planKey, *plan]
}

// ID is the hash of the model.
func (v *Version) ID() string { return v.description.ID }

// Describe returns a summary of the model.
func (v *Version) Describe() Description { return v.description.clone() }

// load shares the device with the calls in progress. Large parameters take turns with
// them, and the many small ones go together, since each turn waits for a batch.
func (e *Engine) load(s *Snapshot) (_ *Version, err error) {
	if s == nil || s.file == nil {
		return nil, Invalidf("the snapshot holds no model")
	}
	device := e.lease.Device
	v := &Version{
		Contents: s.contents, description: s.Describe(), chunkRows: chunkRows(s.contents.Config, e.info), network: s.Network(),
		small: layers.NewWeights(device), large: layers.NewWeights(takingTurns{device, &e.turn}),
	}
	e.loads++
	v.serial = e.loads
	defer func() {
		if err != nil {
			e.retire(v)
		}
	}()
	for _, linear := range v.network.Linears {
		linear.FP8 = linear.FP8 && e.info.FP8
	}
	if err := v.loadParams(s.file, v.large, true); err != nil {
		return nil, err
	}
	e.turn.Lock()
	defer e.turn.Unlock()
	if err := v.loadParams(s.file, v.small, false); err != nil {
		return nil, err
	}
	if err := v.loadCatalogue(device); err != nil {
		return nil, err
	}
	if e.cacheMemory != nil {
		if v.layout, err = e.layOutCache(v); err != nil {
			return nil, err
		}
	}
	return v, device.Wait()
}

func (v *Version) loadParams(file *weights.File, into *layers.Weights, large bool) error {
	for _, p := range v.network.Params {
		if p.Len() > largeParam != large {
			continue
		}
		if err := v.loadParam(file, into, p); err != nil {
			return err
		}
	}
	return nil
}

func (v *Version) loadParam(file *weights.File, into *layers.Weights, p *layers.Param) error {
	if v.network.IsFP8(p) {
		scales, err := file.Float32(p.Name + weights.ScaleSuffix)
		if err != nil {
			return err
		}
		return into.LoadFP8(p, file.Tensors[p.Name].Data, scales)
	}
	values, err := file.Float32(p.Name, p.Shape()...)
	if err != nil {
		return err
	}
	return into.Load(p, values)
}

func (v *Version) free() {
	for mode := range v.plans {
		v.plans[mode].Free()
	}
	v.small.Free()
	v.large.Free()
}

// takingTurns holds a lock through each call that loading a parameter makes.
type takingTurns struct {
	kernels.Device
	turn *sync.Mutex
}

func (d takingTurns) Alloc(bytes int) (kernels.Buffer, error) {
	d.turn.Lock()
	defer d.turn.Unlock()
	return d.Device.Alloc(bytes)
}

func (d takingTurns) Write(dst kernels.Buffer, offset int, src []byte) error {
	d.turn.Lock()
	defer d.turn.Unlock()
	return d.Device.Write(dst, offset, src)
}

func (d takingTurns) Read(dst []byte, src kernels.Buffer, offset int) error {
	d.turn.Lock()
	defer d.turn.Unlock()
	return d.Device.Read(dst, src, offset)
}
