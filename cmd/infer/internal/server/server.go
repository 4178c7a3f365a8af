// Package server serves a model over HTTP.
package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/model"
)

//go:embed openapi.json
var openAPI []byte

// Limits bound requests. All must be positive.
type Limits struct {
	Body       int64 // bytes
	History    int   // events
	Candidates int
	Top        int
	Queue      int           // requests in progress
	Time       time.Duration // to receive a request, and again to answer it
}

// DefaultLimits are those of infer serve.
var DefaultLimits = Limits{Body: 4 << 20, History: 20_000, Candidates: 10_000, Top: 10_000, Queue: 1024, Time: 10 * time.Second}

// Options configure a Server.
type Options struct {
	Limits
	Token string // if set, every route but the two probes needs it
	// DrainDelay is how long the server goes on accepting once it says that it is not ready.
	DrainDelay time.Duration
	Logger     *slog.Logger
}

// Server answers HTTP requests with a model, which stays its caller's to close.
type Server struct {
	model    *model.Model
	options  Options
	routes   *http.ServeMux
	metrics  *metrics
	places   chan struct{} // one for each request in progress
	draining atomic.Bool
}

// New returns a server that is ready to Serve.
func New(m *model.Model, options Options) *Server {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s := &Server{model: m, options: options, routes: http.NewServeMux(), places: make(chan struct{}, options.Queue)}
	s.metrics = newMetrics(m, func() int { return len(s.places) })
	score := func(ctx context.Context, request model.Request) (model.Reply, error) {
		return m.Score(ctx, request, nil)
	}
	for path, ask := range map[string]question{"/v1/recommend": s.recommend, "/v1/score": score, "/v1/embed": m.Embed} {
		s.route(http.MethodPost, path, s.metrics.observe(path, s.authorised(s.answering(ask))))
	}
	s.route(http.MethodGet, "/v1/model", s.authorised(http.HandlerFunc(s.describe)))
	s.route(http.MethodGet, "/metrics", s.authorised(s.metrics.handler()))
	s.route(http.MethodGet, "/openapi.json", s.authorised(constant(openAPI)))
	s.route(http.MethodGet, "/healthz", constant([]byte(`{"status":"ok"}`+"\n")))
	s.route(http.MethodGet, "/readyz", http.HandlerFunc(s.ready))
	s.routes.Handle("/", &refusal{status: http.StatusNotFound, Code: "not_found", Message: "there is no such route; /openapi.json lists them"})
	return s
}

func (s *Server) route(method, path string, handler http.Handler) {
	s.routes.Handle(method+" "+path, handler)
	s.routes.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Allow", method)
		(&refusal{status: http.StatusMethodNotAllowed, Code: "wrong_method", Message: path + " takes " + method}).ServeHTTP(w, r)
	})
}

func (s *Server) authorised(next http.Handler) http.Handler {
	if s.options.Token == "" {
		return next
	}
	want := sha256.Sum256([]byte(s.options.Token)) // so that comparing takes as long for a token of any length
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(token)))
		if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		(&refusal{status: http.StatusUnauthorized, Code: "unauthorized", Message: "send the header Authorization: Bearer TOKEN, with the server's token"}).ServeHTTP(w, r)
	})
}

func constant(body []byte) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { send(w, http.StatusOK, body) })
}

func (s *Server) describe(w http.ResponseWriter, _ *http.Request) {
	about := s.model.Describe()
	sendJSON(w, http.StatusOK, map[string]any{
		"model": about.ID, "items": about.Items, "config": about.Config, "device": s.model.Device().ID,
	})
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	if s.draining.Load() {
		sendJSON(w, http.StatusServiceUnavailable, map[string]string{"status": "draining"})
		return
	}
	sendJSON(w, http.StatusOK, map[string]string{"status": "ready", "model": s.model.ID()})
}

// Serve answers on a listener until ctx ends, and then until the requests in progress are answered.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	const idleTime, headerBytes = 2 * time.Minute, 64 << 10
	longest := 3 * s.options.Time // to receive, to answer and to send
	server := &http.Server{
		Handler: s.routes, MaxHeaderBytes: headerBytes,
		ReadTimeout: s.options.Time, WriteTimeout: longest, IdleTimeout: idleTime,
		ErrorLog: slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelInfo),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	s.draining.Store(true)
	s.options.Logger.Info("stopping once the requests in progress are answered")
	time.Sleep(s.options.DrainDelay)
	// Shutdown waits this long for a connection that has sent nothing yet.
	const newConnectionTime = 6 * time.Second
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), longest+newConnectionTime)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		return errors.Join(fmt.Errorf("some requests were cut off: %w", err), server.Close())
	}
	return nil
}
