package serve_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve"
)

// A service mounts the routes under a prefix, beside its own. The model follows its file.
func ExampleOpen() {
	server, err := serve.Open(context.Background(), "../../testdata/shop.model", model.Options{Device: "cpu"}, serve.Options{MaxHistory: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	routes := http.NewServeMux()
	routes.Handle("/recommender/", http.StripPrefix("/recommender", server))

	response := httptest.NewRecorder()
	routes.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/recommender/v1/recommend", strings.NewReader(`{"history":["0101","0102"]}`)))
	fmt.Println(response.Code, strings.Count(response.Body.String(), `"item"`), "items")

	response = httptest.NewRecorder()
	routes.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/recommender/v1/recommend", strings.NewReader(`{"history":["0101","0102","0103"]}`)))
	fmt.Println(response.Code, response.Body)
	// Output:
	// 200 10 items
	// 413 {"error":{"code":"too_large","field":"history","message":"it has 3 events, and the limit is 2"}}
}

// A program with no HTTP server of its own serves until a context ends, as one from signal.NotifyContext does.
func ExampleServer_Serve() {
	m, err := model.Load("../../testdata/shop.model", model.Options{Device: "cpu"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = m.Close() }()
	server, err := serve.New(m, serve.Options{Token: "sesame"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		response, err := http.Get("http://" + listener.Addr().String() + "/healthz")
		if err != nil {
			log.Fatal(err)
		}
		defer func() { _ = response.Body.Close() }()
		body, _ := io.ReadAll(response.Body)
		fmt.Print(string(body))
	}()
	fmt.Println(server.Serve(ctx, listener))
	// Output:
	// {"status":"ok"}
	// <nil>
}
