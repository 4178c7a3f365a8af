package embedded_test

import (
	"context"
	"fmt"
	"log"

	"github.com/transducer/transducer/model/serve/store/embedded"
)

func ExampleOpen() {
	ctx := context.Background()
	events, err := embedded.Open("events")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = events.Close() }()
	fmt.Println(events.History(ctx, "u1", 100))
}
