// Command architecture adds a kind of block that no preset has, and then trains, saves, loads and
// asks a model of it. The block runs softmax attention and HSTU attention side by side on
// the same queries and keys, and lets one gate the other.
//
//	go run ./examples/architecture testdata/shop.csv gated.model
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

type gated struct {
	qkvv, output *layers.Linear
	heads        kernels.Heads
	maxLen       int
}

func init() {
	model.RegisterBlock("gated", func(p model.BlockParams) model.Block {
		dim, small := layers.Width(p.Dim), layers.Normal(0.05)
		return gated{
			qkvv:   p.Linear("qkvv", layers.PaddedHeads(4*p.Heads.Count, p.Heads.Size), dim, small, nil),
			output: p.Linear("output", dim, p.Heads, small, nil),
			heads:  p.Heads, maxLen: p.MaxLen,
		}
	})
}

func (g gated) Forward(b *graph.Builder, h *graph.Value, tokens layers.Tokens) *graph.Value {
	norm := layers.Norm{Eps: 1e-6}
	parts := b.Split(g.qkvv.Forward(b, norm.Forward(b, h, nil, nil), nil), 4)
	soft := layers.SDPA{Heads: g.heads}.Forward(b, parts[0], parts[1], parts[2], tokens.SDPAInputs())
	hstu := layers.HSTU{Heads: g.heads, Alpha: 0.25, Scale: 1 / float32(g.maxLen)}
	pointwise := hstu.Forward(b, parts[0], parts[1], parts[3], tokens.Sequences)
	norm.Heads = g.heads
	return g.output.Forward(b, norm.Forward(b, pointwise, soft, nil), h)
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: architecture LOG MODEL")
	}
	ctx, path := context.Background(), os.Args[2]
	split := must(must(dataset.Read(ctx, os.Args[1:2], dataset.Options{})).Split(dataset.HoldoutLast))
	config := must(model.Preset("hstu"))
	config.Architecture, config.Dim, config.Heads, config.MaxLen = "gated", 32, 2, 20
	config.Batch, config.Epochs, config.Rate = 32, 10, 0.004

	trainer := must(train.New(config, split, train.Options{}))
	check(trainer.Fit(ctx, nil))
	check(trainer.Save(ctx, path, model.SaveOptions{}))
	check(trainer.Close())

	m := must(model.Load(path, model.Options{}))
	fmt.Printf("HR@10 is %.2f\n", must(train.Evaluate(ctx, m, split, train.EvalOptions{})).HR10)
	check(m.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[V any](value V, err error) V {
	check(err)
	return value
}
