package serve

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"net/http"

	"github.com/transducer/transducer/model"
)

//go:embed openapi.json
var openAPI []byte

func (s *Server) addRoutes() {
	s.routes = http.NewServeMux()
	for path, call := range map[string]modelCall{"/v1/recommend": s.recommend, "/v1/score": s.score, "/v1/embed": s.model.Embed} {
		s.route(http.MethodPost, path, s.metrics.observe(path, s.token.guard(s.answering(call))))
	}
	s.route(http.MethodGet, "/v1/model", s.token.guard(http.HandlerFunc(s.describe)))
	s.route(http.MethodGet, "/metrics", s.token.guard(s.metrics.handler()))
	s.route(http.MethodGet, "/openapi.json", s.token.guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { send(w, http.StatusOK, openAPI) })))
	s.route(http.MethodGet, "/healthz", http.HandlerFunc(s.live))
	s.route(http.MethodGet, "/readyz", http.HandlerFunc(s.ready))
	s.routes.Handle("/", &refusal{status: http.StatusNotFound, Code: "not_found", Message: "there is no such route; /openapi.json lists them"})
}

func (s *Server) route(method, path string, handler http.Handler) {
	s.routes.Handle(method+" "+path, handler)
	s.routes.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Allow", method)
		(&refusal{status: http.StatusMethodNotAllowed, Code: "wrong_method", Message: path + " takes " + method}).ServeHTTP(w, r)
	})
}

// recommend keeps the default number of items within the limit too.
func (s *Server) recommend(ctx context.Context, request model.Request) (model.Reply, error) {
	request.Top = cmp.Or(request.Top, min(model.DefaultTop, s.options.MaxTop))
	return s.model.Recommend(ctx, request)
}

func (s *Server) score(ctx context.Context, request model.Request) (model.Reply, error) {
	return s.model.Score(ctx, request, nil)
}

func (s *Server) describe(w http.ResponseWriter, _ *http.Request) {
	about := s.model.Describe()
	sendJSON(w, http.StatusOK, map[string]any{
		"model": about.ID, "items": about.Items, "config": about.Config, "device": s.model.Device().ID, "calls": about.Calls,
	})
}

// deviceLost is the probes' body. They need no token, so the cause goes only to the log.
var deviceLost = map[string]string{"status": "device_lost"}

func (s *Server) live(w http.ResponseWriter, _ *http.Request) {
	if s.model.Err() != nil {
		sendJSON(w, http.StatusServiceUnavailable, deviceLost)
		return
	}
	sendJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	switch {
	case s.model.Err() != nil:
		sendJSON(w, http.StatusServiceUnavailable, deviceLost)
	case s.draining.Load():
		sendJSON(w, http.StatusServiceUnavailable, map[string]string{"status": "draining"})
	default:
		sendJSON(w, http.StatusOK, map[string]string{"status": "ready", "model": s.model.ID()})
	}
}

// refusal is an error of the server's own, in the form that a model.Reply gives one.
type refusal struct {
	status  int
	Code    string `json:"code"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func (r *refusal) ServeHTTP(w http.ResponseWriter, _ *http.Request) { send(w, r.status, r.body()) }

func (r *refusal) body() []byte { return jsonLine(map[string]any{"error": r}) }

func jsonLine(value any) []byte {
	body, _ := json.Marshal(value) // it is given only text and finite numbers
	return append(body, '\n')
}

func sendJSON(w http.ResponseWriter, status int, value any) { send(w, status, jsonLine(value)) }

func send(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff") // replies repeat users' text
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client has gone
}
