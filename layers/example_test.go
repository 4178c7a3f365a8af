package layers_test

import (
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// An embedding and a linear layer learn that each of four items is followed by the next.
func Example() {
	const items, width = 4, 8
	device, random := cpu.New(), rand.New(rand.NewPCG(1, 0))
	table := layers.NewMatrix("items", layers.Width(items), layers.Width(width), layers.Normal(0.1))
	weight := layers.NewMatrix("weight", layers.Width(width), layers.Width(width), layers.XavierUniform(width, width))
	trainable, err := layers.NewTrainable(device, []*layers.Param{table, weight}, layers.TrainOptions{})
	check(err)
	check(trainable.Draw(table, random))
	check(trainable.Draw(weight, random))

	b := graph.NewBuilder(device.Info())
	tokens := layers.Tokens{Live: b.Input("live", kernels.I32, 1), Items: b.Input("ids", kernels.I32, items)}
	candidates := layers.NewCandidates(b, items, items)
	embedding, linear := layers.Embedding{Items: table, Scale: 1}, layers.Linear{Weight: weight}
	queries := linear.Forward(b, layers.Operand{Value: embedding.Forward(b, tokens)}, nil)
	loss := layers.Softmax{Table: table, Temperature: 0.1}.Forward(b, queries, candidates)
	b.Output(loss)
	b.Backward(loss)
	plan, err := b.Lower(graph.NewArena(device))
	check(err)

	for step := int64(1); step <= 100; step++ {
		ids, next := []int32{0, 1, 2, 3}, []int32{1, 2, 3, 0}
		graph.Fill[int32](plan, tokens.Live, 1)[0] = items
		copy(graph.Fill[int32](plan, tokens.Items, items), ids)
		check(candidates.Fill(plan, ids, nil, next))
		check(plan.Start())
		check(trainable.Update(layers.Update{AdamW: layers.AdamW{Beta1: 0.9, Beta2: 0.98, Eps: 1e-8}, Step: step, Rate: 0.01}))
		if step == 1 || step == 100 {
			check(plan.Download())
			fmt.Printf("step %d: loss %.1f\n", step, graph.Row[float32](plan, loss, 0)[0])
		}
	}
	plan.Free()
	check(device.Close())
	// Output:
	// step 1: loss 2.4
	// step 100: loss 0.0
}

// The items nearest to item 0 are found twice, the second time with a bias in favour of item 2.
func ExampleSearch() {
	device := cpu.New()
	table := layers.NewMatrix("items", layers.Width(3), layers.Width(2), nil)
	check(layers.NewWeights(device).Load(table, []float32{1, 0, 0.75, 0.5, 0.25, 1}))

	b := graph.NewBuilder(device.Info())
	tokens := layers.Tokens{Live: b.Input("live", kernels.I32, 1), Items: b.Input("ids", kernels.I32, 1)}
	embedding := layers.Embedding{Items: table, Scale: 1}
	search := layers.Search{Items: b.External("catalogue", table.Tensor()), First: 1, Bias: b.Input("bias", kernels.F32, 3)}
	ids, scores := search.TopK(b, embedding.Forward(b, tokens), 2)
	b.Output(ids, scores)
	plan, err := b.Lower(graph.NewArena(device))
	check(err)

	for _, bias := range [][]float32{{0, 0, 0}, {0, 0, 1}} {
		graph.Fill[int32](plan, tokens.Live, 1)[0] = 1
		graph.Fill[int32](plan, tokens.Items, 1)[0] = 0
		copy(graph.Fill[float32](plan, search.Bias, 3), bias)
		check(plan.Start())
		check(plan.Download())
		fmt.Println(graph.Row[int32](plan, ids, 0), graph.Row[float32](plan, scores, 0))
	}
	plan.Free()
	check(device.Close())
	// Output:
	// [1 2] [0.75 0.25]
	// [2 1] [1.25 0.75]
}
