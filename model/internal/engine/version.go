package engine

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/weights"
)

// largeParam is the most values that are converted while other calls wait for the device.
const largeParam = 1 << 16

// Model is what a slot is given to serve.
type Model struct {
	File     *modelfile.File
	Scorings []Scoring
	Owner    any // what the caller wants to find again in the Version
}

// Version is one model in an engine's memory. Its exported fields are to be read only.
type Version struct {
	*modelfile.Contents
	Features *features.Spec
	Owner    any

	slot      *Slot
	serial    int // from 1, in the order of loading
	layout    cacheLayout
	batchRows int
	calls     sync.WaitGroup
	edition   atomic.Pointer[edition]
	uploaded  *edition // whose biases the device has

	network      *arch.Network
	small, large *layers.Weights
	catalogue    catalogue
	masks        maskPool
	heads        [modes]func(*declaration) head // nil for a mode that the model lacks
	plainest     Mode                           // the one that returns the network's own output
	plans        [modes]graph.Cache[planKey, *plan]
}

func newVersion(contents *modelfile.Contents, network *arch.Network) *Version {
	v := &Version{Contents: contents, Features: contents.Features(), network: network}
	switch network.Head.(type) {
	case arch.Embedder:
		v.heads = [modes]func(*declaration) head{TopKMode: newSearchHead, RankMode: newSearchHead, ScoreMode: newScoreHead, EmbedMode: newEmbedHead, SimilarMode: newSimilarHead}
		v.plainest = EmbedMode
	case arch.Predictor:
		v.heads[TasksMode], v.plainest = newTaskHead, TasksMode
	}
	return v
}

// load shares the device with the calls in progress. Large parameters take turns with
// them, and the many small ones go together, since each turn waits for a batch.
func (s *Slot) load(m Model) (*Version, error) {
	contents, network := m.File.Contents, m.File.Network() // a copy, so that the file's tensors can be freed
	for _, linear := range network.Linears {
		linear.FP8 = linear.FP8 && s.info.FP8
	}
	v := s.newVersion(m, &contents, network)
	err := v.loadParams(m.File.Weights, v.large, true)
	if err == nil {
		err = s.exclusively(func(kernels.Device) error { return v.loadParams(m.File.Weights, v.small, false) })
	}
	return s.complete(v, m.Scorings, err)
}

func (s *Slot) newVersion(m Model, contents *modelfile.Contents, network *arch.Network) *Version {
	v := newVersion(contents, network)
	s.loads++
	v.Owner, v.slot, v.serial, v.batchRows = m.Owner, s, s.loads, batchRows(network, s.info)
	v.small, v.large = layers.NewWeights(s.lease.Device), layers.NewWeights(takingTurns{s.lease.Device, &s.turn})
	return v
}

// complete gives a version what follows from its parameters or, if those failed to load, frees it.
func (s *Slot) complete(v *Version, scorings []Scoring, err error) (*Version, error) {
	if err == nil {
		err = s.exclusively(func(device kernels.Device) (err error) {
			if v.heads[TopKMode] != nil {
				err = v.loadCatalogue(device, scorings)
			}
			if err == nil && s.cacheMemory != nil {
				v.layout, err = s.layOutCache(v)
			}
			return cmp.Or(err, device.Wait())
		})
	}
	if err != nil {
		s.retire(v)
		return nil, s.watch(err)
	}
	v.Rescore(scorings, v.Owner)
	v.uploaded = v.edition.Load()
	return v, nil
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
	values, err := v.network.Served(file, p)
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
