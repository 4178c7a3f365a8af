package transducerv1_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"connectrpc.com/connect"

	"github.com/transducer/transducer/model/serve/transducerv1"
)

func ExampleNewRecommenderClient() {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	client := transducerv1.NewRecommenderClient(&http.Client{Transport: transport}, "http://127.0.0.1:8080", connect.WithGRPC())

	reply, err := client.Recommend(context.Background(), &transducerv1.Request{User: "u1", Top: 5})
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range reply.Items {
		fmt.Println(item.Item, item.GetScore())
	}
}
