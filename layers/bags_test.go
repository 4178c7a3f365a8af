package layers

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

func TestBagTableHasTheGradientsOfItsSums(t *testing.T) {
	const items, features = 300, 17
	random, bags := rand.New(rand.NewPCG(1, 2)), Bags{Offsets: []int32{0}}
	var all []int32
	for item := range int32(items) {
		for range random.IntN(5) {
			bags.Features, bags.Weights = append(bags.Features, random.Int32N(features)), append(bags.Weights, random.Float32())
		}
		bags.Offsets, all = append(bags.Offsets, int32(len(bags.Features))), append(all, item)
	}
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		eachTable(t, func(t *testing.T, table func(*TrainOptions, []*Param)) {
			for _, candidates := range [][]int32{nil, all} {
				m, plain := newToy(t, device, items, table, NewMatrix("features", Width(features), Width(toyDim), Normal(0.3))), newToy(t, device, items, denseTable)
				m.bags, m.candidates, plain.candidates = &BagTable{Own: m.params[0], Features: m.params[4]}, candidates, candidates
				testkit.Check(t, m.LoadBags(m.bags, bags))
				sums := testkit.Must(m.Values(m.bags.Own))(t)
				bags.AddTo(sums, testkit.Must(m.Values(m.bags.Features))(t), toyDim)
				testkit.Check(t, plain.Set(plain.params[0], sums))
				m.reserve(toyTokens)
				for part, tokens := range []int{30, 11} {
					batch := toyBatch(uint64(part), tokens, items)
					m.expectNear("loss", []float32{m.backward(batch)}, []float32{plain.backward(batch)})
				}
				dSums, dFeatures := testkit.Must(plain.Gradient(plain.params[0]))(t), make([]float32, features*toyDim)
				for i, gradient := range dSums {
					for at := bags.Offsets[i/toyDim]; at < bags.Offsets[i/toyDim+1]; at++ {
						dFeatures[int(bags.Features[at])*toyDim+i%toyDim] += bags.Weights[at] * gradient
					}
				}
				m.expectNear(fmt.Sprint("own rows, with ", len(candidates), " candidates"), testkit.Must(m.Gradient(m.bags.Own))(t), dSums)
				m.expectNear(fmt.Sprint("features, with ", len(candidates), " candidates"), testkit.Must(m.Gradient(m.bags.Features))(t), dFeatures)
			}
		})
	})
}
