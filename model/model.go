package model

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/lease"
)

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
	// Beside, if set, is an open model whose device and scheduler this one shares, so that
	// both can be called at once. It excludes Backend and Deterministic. Either may be closed first.
	Beside *Model
	// Logger, if set, is told which device "auto" chose, and gets warnings.
	Logger *slog.Logger
	// MaxQueue is the most calls in progress at once, by default 4,096. A batch is one call.
	MaxQueue int
	// CacheBytes is the device memory set aside for the keys and values of users' histories, so
	// that only new events are computed. Requests with a User use it. By default there is none.
	CacheBytes int
	// WhereItem is a condition that every recommended or similar item must meet, besides a request's own Where.
	// A model that lacks its columns is refused, on opening and on reloading.
	WhereItem string
}

// OpenDevice opens a device named as in [Options], and says why it is that one.
func OpenDevice(name string) (device kernels.Device, reason string, err error) {
	return lease.OpenDevice(name, false)
}

// Model is a model on a device. It is safe for concurrent use: calls that arrive while
// the device is busy run as one batch, and a call that finds it idle starts at once.
type Model struct {
	slot      *engine.Slot
	whereItem string
	logger    *slog.Logger
	warned    sync.Map
}

// served is what this package keeps of a model that an engine has loaded.
type served struct {
	about    Description
	handlers handlers
	blend    *blended // nil without one
	rules    *itemRules
}

func servedBy(version *engine.Version) *served { return version.Owner.(*served) }

// Load reads a model file onto a device. For another source, see [ReadFrom], [ReadFS] and [Snapshot.Open].
func Load(path string, options Options) (*Model, error) {
	snapshot, err := Read(path)
	if err != nil {
		return nil, err
	}
	return snapshot.Open(options)
}

// Open copies the model onto a device. It refuses one that cannot give finite scores.
func (s *Snapshot) Open(options Options) (_ *Model, err error) {
	if err := cmp.Or(options.check(), s.check()); err != nil {
		return nil, err
	}
	loaded, err := s.forEngine(options.WhereItem)
	if err != nil {
		return nil, err
	}
	m := &Model{whereItem: options.WhereItem, logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler))}
	limits := engine.Limits{MaxQueue: options.MaxQueue, CacheBytes: options.CacheBytes}
	var device lease.Lease
	if options.Beside != nil {
		m.slot, err = options.Beside.slot.Beside(loaded, limits)
	} else if device, err = lease.New(options.Device, options.Deterministic, options.Backend, options.Logger); err == nil {
		m.slot, err = engine.Start(device, loaded, limits)
	}
	if err != nil {
		return nil, loadError(err)
	}
	return m, nil
}

func loadError(err error) error {
	if cause, found := errors.AsType[engine.CacheError](err); found {
		return fieldf("cache", "%v", cause)
	}
	return err
}

func (o Options) check() error {
	switch {
	case o.MaxQueue < 0:
		return fieldf("max_queue", "%d is negative", o.MaxQueue)
	case o.CacheBytes < 0:
		return fieldf("cache", "%d is negative", o.CacheBytes)
	case o.Beside != nil && (o.Backend != nil || o.Deterministic):
		return invalid.Errorf("Options.Beside shares a device that is already open, so it excludes Options.Backend and Options.Deterministic")
	}
	return nil
}

func (s *Snapshot) forEngine(whereItem string) (engine.Model, error) {
	rules, err := newItemRules(&s.file.Contents, whereItem)
	owner := &served{about: s.Describe(), handlers: handlersOf(s.file.Network()), blend: newBlended(&s.file.Contents), rules: rules}
	return engine.Model{File: s.file, Scorings: owner.blend.engineScorings(), Owner: owner}, err
}

// ID is the version of the model that a call would get now, as its reply names it.
func (m *Model) ID() string { return servedBy(m.slot.Current()).about.ID }

// Describe returns a summary of the model.
func (m *Model) Describe() Description {
	version := m.slot.Current()
	about := servedBy(version).about.clone()
	about.Signals = signalsOf(version.Schema)
	return about
}

// Knows reports whether an item is in the model's catalogue.
func (m *Model) Knows(item string) bool {
	_, known := m.slot.Current().Vocabulary.Find(item)
	return known
}

// Device describes the device that the model runs on.
func (m *Model) Device() kernels.Info { return m.slot.Info() }

// Err is nil until the device has had a fatal error, a [kernels.ErrDeviceLost].
// Every call then returns that, and only a new process can use the device again.
func (m *Model) Err() error { return m.slot.Err() }

// Warm answers one made-up request. A GPU loads its kernels at the first, which may take
// seconds, so a service calls this before it says that it is ready.
func (m *Model) Warm(ctx context.Context) error {
	version := m.slot.Current()
	item := version.Vocabulary.IDs[max(slices.Index(version.Vocabulary.Untrained, false), 0):][:1]
	request := Request{History: []Event{{Item: item[0], Time: time.Unix(0, 0)}}, Candidates: item}
	first := slices.IndexFunc(servedBy(version).handlers[:], func(h handler) bool { return h != nil })
	_, err := m.askOne(ctx, callKind(first), request)
	return err
}

// Stats counts a model's work since it was opened, through any reloads.
type Stats struct {
	Calls    int64 // in progress now
	Batches  int64 // run on the device
	Requests int64 // in those batches
	Events   int64 // that they computed, with a ranker's candidates

	CachedEvents           int64 // that they read from the cache instead
	CacheUsers, CacheBytes int64 // in the cache now
	Evictions              int64 // of users, to make room
}

// Stats returns the counts so far.
func (m *Model) Stats() Stats {
	c := &m.slot.Counters
	return Stats{
		Calls: c.Calls.Load(), Batches: c.Batches.Load(), Requests: c.Requests.Load(), Events: c.Events.Load(),
		CachedEvents: c.CachedEvents.Load(), CacheUsers: c.CacheUsers.Load(), CacheBytes: c.CacheBytes.Load(), Evictions: c.Evictions.Load(),
	}
}

// Reload replaces the model with that of a file, as [Model.Replace] does.
func (m *Model) Reload(path string) error {
	snapshot, err := Read(path)
	if err != nil {
		return err
	}
	return m.Replace(snapshot)
}

// Replace gives later calls another model, while those in progress finish on the old one. The device holds
// both until then. If it fails, the old model goes on serving. The new one must answer every call that the old one does.
func (m *Model) Replace(snapshot *Snapshot) error {
	if err := snapshot.check(); err != nil {
		return err
	}
	next, err := snapshot.forEngine(m.whereItem)
	if err != nil {
		return err
	}
	about := next.Owner.(*served).about
	for _, name := range servedBy(m.slot.Current()).about.Calls {
		if !slices.Contains(about.Calls, name) {
			return invalid.Errorf("model %s, a %s, cannot answer %s, as the model that it would replace does", about.ID, about.Config.Architecture, name)
		}
	}
	return loadError(m.slot.Replace(next))
}

// Close waits for the calls in progress, and frees the model. Later calls return [ErrClosed].
func (m *Model) Close() error { return m.slot.Close() }

func (m *Model) warnOnce(message string) {
	if _, before := m.warned.LoadOrStore(message, true); !before {
		m.logger.Warn(message)
	}
}
