// Service shows the library inside a net/http service of one's own, which keeps
// its users' histories and recommends from them. It also mounts the routes of
// infer serve, and follows the model's file as that does:
//
//	go run ./examples/service testdata/shop.model
//	curl -X POST http://127.0.0.1:8080/users/ann/items/ITEM
//	curl http://127.0.0.1:8080/users/ann/recommendations
//	curl http://127.0.0.1:8080/recommender/metrics
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve"
)

type shop struct {
	model     *model.Model
	mutex     sync.Mutex
	histories map[string][]model.Event // a database, in a real service
}

func newShop(recommender *serve.Server) http.Handler {
	s, routes := &shop{model: recommender.Model(), histories: map[string][]model.Event{}}, http.NewServeMux()
	routes.HandleFunc("POST /users/{user}/items/{item}", s.record)
	routes.HandleFunc("GET /users/{user}/recommendations", s.recommend)
	routes.Handle("/recommender/", http.StripPrefix("/recommender", recommender))
	return routes
}

func (s *shop) record(_ http.ResponseWriter, r *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	user := r.PathValue("user")
	s.histories[user] = append(s.histories[user], model.Event{Item: r.PathValue("item"), Time: time.Now()})
}

// recommend needs no pool and no batching: the model merges the calls of all handlers.
func (s *shop) recommend(w http.ResponseWriter, r *http.Request) {
	request := model.Request{User: r.PathValue("user"), Now: time.Now(), Top: 5}
	s.mutex.Lock()
	request.History = s.histories[request.User]
	s.mutex.Unlock()

	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	reply, err := s.model.Recommend(ctx, request)
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply)
	case errors.Is(err, model.ErrOverloaded), errors.Is(err, context.DeadlineExceeded):
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	default:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: service MODEL")
	}
	recommender, err := serve.Open(context.Background(), os.Args[1], model.Options{}, serve.Options{Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: newShop(recommender), ReadHeaderTimeout: 5 * time.Second}
	log.Fatal(server.ListenAndServe())
}
