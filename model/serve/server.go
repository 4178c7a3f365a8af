// Package serve is the service of infer serve as a library.
//
// [Open] loads a model file and loads it again whenever it changes, and [OpenAll] does so for several. [New] serves
// a model that the program has opened itself. Each gives a [Server], which is an [http.Handler]
// that a service can mount beside its own routes:
//
//	POST   /v1/recommend, /v1/score, /v1/embed   one request, as model.ParseRequest reads it
//	POST   /v1/similar                           likewise, for the items that are like some
//	POST   /v1/recommend/batch                   many
//	POST   /v1/events                            users' events, which Options.Store keeps
//	GET    /v1/events                            those, as a log to train on
//	DELETE /v1/users/{user}
//	GET    /v1/model, /metrics, /openapi.json    the models, Prometheus metrics, the routes' description
//	GET    /healthz, /readyz                     the probes, which need no token
//
// The same calls are served as gRPC, which package transducerv1 describes, beside the standard health service.
//
// The handler itself bounds the size of each request, how long it may take, and the number and
// memory of those in progress; see [Options]. A program with no HTTP server of its own
// calls [Server.Serve], which also stops without dropping a request.
package serve

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve/store"
)

// Server answers requests with one model or several. It is safe for concurrent use.
type Server struct {
	models            []*served
	model             *model.Model // the first, whose device all share
	options           Options
	token, adminToken *token
	certificate       *certificate
	admission         admission
	routes            *http.ServeMux
	metrics           *metrics
	outage            sometimes
	draining          atomic.Bool

	reloading sync.Mutex
	secrets   []*secret
	journal   journal
	running   context.Context // until Close
	stop      context.CancelFunc
	chores    sync.WaitGroup
}

// Open loads a model file onto the device that load names, and warms it up. The server
// reloads the file when it changes, and [Server.Close] frees the model.
func Open(ctx context.Context, path string, load model.Options, options Options) (*Server, error) {
	return OpenAll(ctx, []ModelFile{{Path: path}}, load, options)
}

// OpenAll is [Open] for named models and their rankers, which share one device. Each reloads by itself, and has a cache of the size that on names.
func OpenAll(ctx context.Context, files []ModelFile, on model.Options, options Options) (*Server, error) {
	s, err := configure(options)
	if err := cmp.Or(err, checkFiles(files)); err != nil {
		return nil, err
	}
	on.Logger, on.MaxQueue = cmp.Or(on.Logger, options.Logger), cmp.Or(on.MaxQueue, options.MaxQueue)
	for _, file := range files {
		m := &served{name: file.Name, key: keyed.Hash(file.Name), share: file.Share}
		if m.loaded, err = load(ctx, options.Mounts, file.Path, on); err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.models = append(s.models, m)
		on.Beside, on.Backend, on.Deterministic = m.model, nil, false
		if file.Ranker == "" {
			continue
		}
		if err := m.addRanker(ctx, file.Ranker, on); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	s.start(ctx)
	return s, nil
}

// New serves a model that stays the caller's to replace and to close.
func New(m *model.Model, options Options) (*Server, error) {
	s, err := configure(options)
	if err != nil {
		return nil, err
	}
	s.models = []*served{{loaded: loaded{model: m}}}
	s.start(context.Background())
	return s, nil
}

func configure(options Options) (*Server, error) {
	options, err := options.resolve()
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, admission: admission{maxRequests: int64(options.MaxQueue), maxBytes: options.MaxMemory}}
	if err := s.readSecrets(); err != nil {
		return nil, err
	}
	s.running, s.stop = context.WithCancel(context.Background())
	return s, nil
}

func (s *Server) start(ctx context.Context) {
	s.model, s.metrics = s.models[0].model, newMetrics(s)
	s.addRoutes()
	if s.options.Store != nil {
		s.startFollowing(ctx)
	}
	if expirer, expires := s.options.Store.(store.Expirer); expires {
		s.startExpiring(expirer)
	}
	s.every(s.options.Watch, func() { _ = s.reload(false) }) // it is logged
}

// every repeats a chore until the server is closed, or never if the interval is negative.
func (s *Server) every(interval time.Duration, chore func()) {
	s.chores.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-s.running.Done():
				return
			case <-ticks:
				chore()
			}
		}
	})
}

// Model returns the first model, for the program's own calls. They share the routes' batches and trend counts, and follow reloads.
func (s *Server) Model() *model.Model { return s.model }

// Named returns one of the models of [OpenAll], or nil.
func (s *Server) Named(name string) *model.Model {
	if m, err := s.choose(name, ""); err == nil && m.name == name {
		return m.model
	}
	return nil
}

// Recommend is POST /v1/recommend for the program itself: the split chooses the model, and a request
// with a User and a nil History gets the stored one. Of the server's limits, only those on that history apply.
func (s *Server) Recommend(ctx context.Context, request model.Request) (model.Reply, error) {
	m, err := s.choose("", request.User)
	if err == nil {
		err = s.fillHistory(ctx, m, &request, func(int) error { return nil })
	}
	if err != nil {
		return model.Reply{}, err
	}
	return m.recommend(ctx, request)
}

// ServeHTTP answers one request. To mount the routes under a prefix, use [http.StripPrefix].
// It sets the connection's deadlines with [http.ResponseController], so middleware that wraps w needs an Unwrap method.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// Drain makes /readyz fail from now on, while requests are still answered. A service that
// mounts the handler calls it when it is about to stop; [Server.Serve] does so itself.
func (s *Server) Drain() { s.draining.Store(true) }

// Close stops watching files and the store. After [Open] it also waits for the calls in progress, and frees the models.
func (s *Server) Close() (err error) {
	s.stop()
	s.chores.Wait()
	for _, m := range s.models {
		for _, part := range m.parts() {
			if part.file != nil {
				err = errors.Join(err, part.model.Close())
			}
		}
	}
	return err
}
