package model_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
)

func Example() {
	m, err := model.Load("../testdata/shop.model", model.Options{}) // on the best device
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = m.Close() }()

	bought := time.Date(2025, time.July, 1, 9, 0, 0, 0, time.UTC)
	reply, err := m.Recommend(context.Background(), model.Request{
		History: []model.Event{{Item: "0101", Time: bought}, {Item: "0102", Time: bought.AddDate(0, 0, 2)}},
		Allow:   []string{"0101", "0104", "0901"},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range reply.Items { // without 0101, which the user has had
		fmt.Println(item.Item, item.Label)
	}
	// Output:
	// 0104 Paper filters
	// 0901 Sketchbook
}

func ExampleReadFS() {
	snapshot, err := model.ReadFS(os.DirFS("../testdata"), "shop.model") // or an embed.FS
	if err != nil {
		log.Fatal(err)
	}
	about := snapshot.Describe()
	fmt.Println(about.Config.Architecture, about.Items, about.Calls)
	// Output: hstu 120 [recommend score embed similar]
}

// residual is a block of one linear layer.
type residual struct{ linear *layers.Linear }

func (r residual) Forward(b *graph.Builder, h *graph.Value, _ layers.Tokens) *graph.Value {
	return r.linear.Forward(b, layers.Norm{Eps: 1e-6}.Forward(b, h, nil, nil), h)
}

// The program examples/architecture trains and serves a block that attends.
func ExampleRegisterBlock() {
	model.RegisterBlock("residual", func(p model.BlockParams) model.Block {
		return residual{p.Linear("linear", layers.Width(p.Dim), layers.Width(p.Dim), layers.Normal(0.02), nil)}
	})
	config, _ := model.Preset("hstu")
	config.Architecture = "hstu+residual"
	fmt.Println(config.Validate())
	// Output: <nil>
}

func ExampleParseRequest() {
	request, err := model.ParseRequest([]byte(`{"user":"u1","history":["31",1029],"colour":"red"}`))
	fmt.Println(request.History[1].Item, request.Ignored, err)

	_, err = model.ParseRequest([]byte(`{"history":[{"item":"31","time":1260759144000}]}`))
	fmt.Println(err)
	// Output:
	// 1029 [colour] <nil>
	// history[0].time: 1260759144000 looks like milliseconds, and times are Unix seconds
}
