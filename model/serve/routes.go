package serve

import (
	_ "embed"
	"maps"
	"net/http"
	"slices"
	"strings"
)

//go:embed openapi.json
var openAPI []byte

func (s *Server) addRoutes() {
	routes := map[string]map[string]http.Handler{}
	add := func(method, path string, handler http.Handler) {
		if routes[path] == nil {
			routes[path] = map[string]http.Handler{}
		}
		routes[path][method] = handler
	}
	addJSON := func(method, path string, allowed guard, reply func(*exchange) ([]byte, error)) {
		add(method, path, s.jsonRoute(path, allowed, reply))
	}
	addJSON(http.MethodPost, "/v1/recommend", s.asUser, answering(recommendCall))
	addJSON(http.MethodPost, "/v1/recommend/batch", s.asUser, (*exchange).answerBatch)
	addJSON(http.MethodPost, "/v1/score", s.asUser, answering(scoreCall))
	addJSON(http.MethodPost, "/v1/embed", s.asUser, answering(embedCall))
	addJSON(http.MethodPost, "/v1/similar", s.asUser, answering(similarCall))
	addJSON(http.MethodPost, "/v1/events", s.asAdmin, (*exchange).postEvents)
	addJSON(http.MethodGet, "/v1/events", s.asAdmin, (*exchange).exportLog)
	addJSON(http.MethodDelete, "/v1/users/{user}", s.asAdmin, (*exchange).deleteByPath)
	add(http.MethodGet, "/v1/model", s.guarded(s.describe))
	add(http.MethodGet, "/metrics", s.guarded(s.metrics.handler().ServeHTTP))
	add(http.MethodGet, "/openapi.json", s.guarded(func(w http.ResponseWriter, _ *http.Request) { send(w, http.StatusOK, openAPI) }))
	add(http.MethodGet, "/healthz", http.HandlerFunc(s.live))
	add(http.MethodGet, "/readyz", http.HandlerFunc(s.ready))

	s.routes = http.NewServeMux()
	for path, methods := range routes {
		for method, handler := range methods {
			s.routes.Handle(method+" "+path, handler)
		}
		allowed := slices.Sorted(maps.Keys(methods))
		s.routes.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			refusef(http.StatusMethodNotAllowed, "", "%s takes %s", path, strings.Join(allowed, " or ")).ServeHTTP(w, r)
		})
	}
	s.addGRPC()
	s.routes.Handle("/", refusef(http.StatusNotFound, "", "there is no such route; /openapi.json lists them"))
}

// guarded is for routes that an operator needs most when the queue is full, so they take no place in it.
func (s *Server) guarded(next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.asUser(r); err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			refusalOf(err).ServeHTTP(w, r)
			return
		}
		next(w, r)
	})
}

func (s *Server) describe(w http.ResponseWriter, _ *http.Request) {
	about := s.models[0].describe()
	if s.models[0].name != "" {
		var all []map[string]any
		for _, m := range s.models {
			all = append(all, m.describe())
		}
		about["models"] = all
	}
	sendJSON(w, http.StatusOK, about)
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

// ready does not look at the store: all replicas share it, and they still answer requests that bring a history.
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
