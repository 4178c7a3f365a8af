// Package serve is the HTTP service of infer serve as a library.
//
// [Open] loads a model file and loads it again whenever it changes. [New] serves a model
// that the program has opened itself. Either gives a [Server], which is an [http.Handler]
// that a service can mount beside its own routes:
//
//	POST /v1/recommend, /v1/score, /v1/embed   one request, as model.ParseRequest reads it
//	GET  /v1/model, /metrics, /openapi.json    the model, Prometheus metrics, the routes' description
//	GET  /healthz, /readyz                     the probes, which need no token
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

	"github.com/transducer/transducer/model"
)

// Server answers HTTP requests with a model. It is safe for concurrent use.
type Server struct {
	model     *model.Model
	file      *modelFile // nil if the model is the caller's
	options   Options
	token     *token
	admission admission
	routes    *http.ServeMux
	metrics   *metrics
	draining  atomic.Bool

	reloading    sync.Mutex
	stopWatching func()
}

// Open loads a model file onto the device that load names, and warms it up. The server
// reloads the file when it changes, and [Server.Close] frees the model.
func Open(ctx context.Context, path string, load model.Options, options Options) (*Server, error) {
	s, err := configure(options)
	if err != nil {
		return nil, err
	}
	load.Logger, load.MaxQueue = cmp.Or(load.Logger, options.Logger), cmp.Or(load.MaxQueue, options.MaxQueue)
	s.file = &modelFile{path: path}
	s.file.changed() // before it is read, so that a change in between is seen
	m, err := model.Load(path, load)
	if err != nil {
		return nil, err
	}
	if err := m.Warm(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	s.start(m)
	return s, nil
}

// New serves a model that stays the caller's to replace and to close.
func New(m *model.Model, options Options) (*Server, error) {
	s, err := configure(options)
	if err != nil {
		return nil, err
	}
	s.start(m)
	return s, nil
}

func configure(options Options) (*Server, error) {
	options, err := options.resolve()
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, admission: admission{maxRequests: int64(options.MaxQueue), maxBytes: options.MaxMemory}}
	s.token, err = newToken(options)
	return s, err
}

func (s *Server) start(m *model.Model) {
	s.model, s.metrics = m, newMetrics(m, &s.admission)
	s.addRoutes()
	s.stopWatching = s.watch()
}

// Model returns the model, for the program's own calls. They share the routes' batches, and follow reloads.
func (s *Server) Model() *model.Model { return s.model }

// ServeHTTP answers one request. To mount the routes under a prefix, use [http.StripPrefix].
// It sets the connection's deadlines with [http.ResponseController], so middleware that wraps w needs an Unwrap method.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// Drain makes /readyz fail from now on, while requests are still answered. A service that
// mounts the handler calls it when it is about to stop; [Server.Serve] does so itself.
func (s *Server) Drain() { s.draining.Store(true) }

// Close stops watching files. After [Open] it also waits for the calls in progress, and frees the model.
func (s *Server) Close() error {
	s.stopWatching()
	if s.file == nil {
		return nil
	}
	return s.model.Close()
}
