// Command architecture composes a model that no preset has from package layers, and trains
// it to predict the next item. Each block runs softmax attention and HSTU attention side
// by side on the same queries and keys, and lets one gate the other.
//
//	go run ./examples/architecture [-gpu]
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/cuda"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

const (
	items, dim       = 40, 32
	users, maxLength = 32, 16
	capacity         = users * maxLength // rows; a batch uses as many as it has events
)

var heads = layers.PaddedHeads(2, 16)

type block struct {
	q, k, v, output layers.Linear
}

func (k *block) forward(b *graph.Builder, x *graph.Value, tokens layers.Tokens) *graph.Value {
	norm, rotary := layers.Norm{Eps: 1e-6}, layers.Rotary{Heads: heads, Base: 100}
	normed := norm.Forward(b, x, nil, nil)
	query := rotary.Forward(b, k.q.Forward(b, normed, nil), tokens.Positions)
	key := rotary.Forward(b, k.k.Forward(b, normed, nil), tokens.Positions)
	values := b.Split(k.v.Forward(b, normed, nil), 2)
	soft := layers.SDPA{Heads: heads}.Forward(b, query, key, values[0], layers.SDPAInputs{Schedule: tokens.Schedule})
	pointwise := (&layers.HSTU{Heads: heads, Alpha: 0.25, Scale: 1.0 / maxLength}).Forward(b, query, key, values[1], tokens.Sequences)
	return k.output.Forward(b, norm.Forward(b, pointwise, soft, nil), x)
}

type network struct {
	table  *layers.Param
	blocks []block
	params []*layers.Param
}

func newNetwork(depth int) *network {
	n := &network{}
	matrix := func(rows, cols kernels.Heads) *layers.Param {
		p := layers.NewMatrix(fmt.Sprint("matrix ", len(n.params)), rows, cols, layers.XavierUniform(cols.Cols(), rows.Cols()))
		n.params = append(n.params, p)
		return p
	}
	linear := func(out, in kernels.Heads) layers.Linear { return layers.Linear{Weight: matrix(out, in)} }
	width := layers.Width(dim)
	n.table = matrix(layers.Width(items), width)
	for range depth {
		n.blocks = append(n.blocks, block{
			q: linear(heads, width), k: linear(heads, width), v: linear(layers.PaddedHeads(2*heads.Count, heads.Size), width), output: linear(width, heads),
		})
	}
	return n
}

func (n *network) loss(b *graph.Builder, tokens layers.Tokens, next *graph.Value) *graph.Value {
	x := (&layers.Embedding{Items: n.table, Scale: 4}).Forward(b, tokens)
	for i := range n.blocks {
		x = n.blocks[i].forward(b, x, tokens)
	}
	units := layers.Norm{Kind: kernels.UnitNorm, Eps: 1e-6}.Forward(b, x, nil, nil)
	negatives := layers.UniformNegatives{PerToken: 32, Count: items}.Forward(b, tokens)
	return layers.SampledSoftmax{Table: n.table, Temperature: 0.1}.Forward(b, units.Value, next, negatives)
}

// fill writes a batch in which each user goes back and forth between two items, so
// that the next item can be told only by attending to the one before this.
func fill(device kernels.Device, plan *graph.Plan, tokens layers.Tokens, next *graph.Value, random *rand.Rand) error {
	ids, positions := graph.Fill[int32](plan, tokens.Items, capacity), graph.Fill[int32](plan, tokens.Positions, capacity)
	targets, keys := graph.Fill[int32](plan, next, capacity), graph.Fill[int64](plan, tokens.Keys, capacity)
	offsets, row := []int32{0}, int32(0)
	for range users {
		pair := [2]int32{random.Int32N(items), random.Int32N(items)}
		for i := range maxLength - random.Int32N(maxLength/2) {
			ids[row], targets[row], positions[row], keys[row] = pair[i%2], pair[1-i%2], i, random.Int64()
			row++
		}
		offsets = append(offsets, row)
	}
	graph.Fill[int32](plan, tokens.Live, 1)[0] = row
	return tokens.Schedule.Fill(device, plan, kernels.Batch{Queries: kernels.Slots{Offsets: offsets}, Mask: kernels.Mask{Causal: true}})
}

func train(device kernels.Device, steps int64) error {
	n, random := newNetwork(2), rand.New(rand.NewPCG(1, 2))
	state, err := layers.NewTrainable(device, n.params, layers.TrainOptions{})
	if err != nil {
		return err
	}
	for _, p := range n.params {
		if err := state.Draw(p, random); err != nil {
			return err
		}
	}

	b := graph.NewBuilder(device.Info())
	bounds := kernels.Capacity{Sequences: users, Queries: capacity, Keys: capacity, Backward: true}
	tokens := layers.Tokens{
		Live: b.Input("live", kernels.I32, 1), Items: b.Input("items", kernels.I32, capacity),
		Positions: b.Input("positions", kernels.I32, capacity), Keys: b.Input("keys", kernels.I64, capacity),
		Sequences: layers.Sequences{Schedule: layers.NewSchedule(b, "schedule", bounds, device.ScheduleLen(bounds))},
	}
	next := b.Input("next", kernels.I32, capacity)
	loss := n.loss(b, tokens, next)
	b.Output(loss)
	b.Backward(loss)
	plan, err := b.Lower(graph.NewArena(device))
	if err != nil {
		return err
	}

	update := layers.Update{AdamW: layers.AdamW{Beta1: 0.9, Beta2: 0.98, Eps: 1e-8}, Rate: 5e-3}
	for update.Step = 1; update.Step <= steps; update.Step++ {
		if err := fill(device, plan, tokens, next, random); err != nil {
			return err
		}
		if err := errors.Join(plan.Start(), state.Update(update), plan.Download()); err != nil {
			return err
		}
		if update.Step == 1 || update.Step%50 == 0 {
			fmt.Printf("step %3d  loss %.2f\n", update.Step, graph.Row[float32](plan, loss, 0)[0])
		}
	}
	return nil
}

func open(gpu bool) (kernels.Device, error) {
	if gpu {
		return cuda.Open(0, cuda.Options{})
	}
	return cpu.New(), nil
}

func main() {
	gpu := flag.Bool("gpu", false, "train on the first GPU")
	flag.Parse()
	device, err := open(*gpu)
	if err == nil {
		err = errors.Join(train(device, 150), device.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}
