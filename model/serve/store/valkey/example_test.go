package valkey_test

import (
	"context"
	"fmt"
	"log"

	"github.com/transducer/transducer/model/serve/store/valkey"
)

func ExampleOpen() {
	ctx := context.Background()
	events, err := valkey.Open(ctx, "valkey://127.0.0.1:6379", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = events.Close() }()
	fmt.Println(events.History(ctx, "u1", 100))
}
