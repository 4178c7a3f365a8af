package store_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/embedded"
)

func ExampleLoad() {
	folder, err := os.MkdirTemp("", "events")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	events, err := embedded.Open(folder)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = events.Close() }()

	orders := []store.Event{{User: "u1", Item: "0101", Time: time.Unix(1750000000, 0)}}
	for range 2 {
		fmt.Println(store.Load(context.Background(), events, slices.Values(orders)))
	}
	// Output:
	// 1 <nil>
	// 0 <nil>
}
