package layers

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

func TestSparseTableFollowsAdagradOnTheDenseGradient(t *testing.T) {
	const items = 700
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		m, squares := newToy(t, device, items, sparseTableOnly), make([]float32, items)
		for step, tokens := range []int{5, 60, 20} { // the room grows, and then stays
			dense, batch := newToy(t, device, items, denseTable), toyBatch(uint64(step), tokens, items)
			for i, p := range m.params {
				testkit.Check(t, dense.Set(dense.params[i], testkit.Must(m.Values(p))(t)))
			}
			m.reserve(tokens)
			m.expectNear("loss", []float32{m.backward(batch)}, []float32{dense.backward(batch)})
			gradient, want := m.each(m.Gradient), testkit.Must(m.Values(m.params[0]))(t)
			m.expectNear("gradient", gradient, dense.each(dense.Gradient))

			update := toyUpdate(int64(step + 1))
			testkit.Check(t, m.Update(update))
			for i := range want {
				if norm := normOf(gradient[i:][:toyDim]); i%toyDim == 0 {
					squares[i/toyDim] += norm * norm / toyDim
				}
				want[i] -= update.SparseRate * gradient[i] / (float32(math.Sqrt(float64(squares[i/toyDim]))) + adagradEps)
			}
			if worst, _ := testkit.Errors(testkit.Must(m.Values(m.params[0]))(t), want); !(worst < 1e-5) {
				t.Errorf("step %d: the table is off by %.3g", step+1, worst)
			}
		}
	})
}

// Half of the catalogues are so small that many rows are picked twice, or are inputs as well.
func TestFactoredRowsTrainAsWholeOnes(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for seed := range uint64(12) {
			random := rand.New(rand.NewPCG(seed, 9))
			items, negatives, frozen := []int{1500, 40000}[seed%2], 7+random.IntN(14), random.IntN(2)*700
			var twins [2]*toy
			for i := range twins {
				twins[i] = newToy(t, &kerneltest.Spy{Device: device, FactorsRows: new(i == 0)}, items, func(o *TrainOptions, _ []*Param) { o.Sparse, o.FrozenRows = true, frozen })
				twins[i].negatives = negatives
			}
			for step := range int64(4) {
				update, parts := toyUpdate(step+1), make([][]toyToken, 1+random.IntN(2))
				update.Clip, update.SparseEps = float32(random.IntN(2))/10, 0.01
				for i := range parts {
					parts[i] = toyBatch(random.Uint64(), 2+random.IntN(toyTokens/len(parts)-1), items)
					parts[i][0].positive -= random.Int32N(2) * int32(items) // so that the gradient is rescaled
				}
				var got [2][]float32
				for i, m := range twins {
					before := testkit.Must(m.Values(m.params[0]))(t)
					norm := m.step(update, parts...)
					for j, value := range testkit.Must(m.Values(m.params[0]))(t) {
						got[i] = append(got[i], value-before[j])
					}
					got[i] = append(got[i], norm)
				}
				last := len(got[0]) - 1
				if _, relative := testkit.Errors(got[0][:last], got[1][:last]); !(relative < 1e-4) || !(math.Abs(float64(got[0][last]/got[1][last]-1)) < 1e-4) {
					t.Fatalf("seed %d, step %d: the table's change is off by %.3g, and the norms are %v and %v", seed, step, relative, got[0][last], got[1][last])
				}
				for i, p := range twins[0].params { // or else a last bit could round the other way
					testkit.Check(t, twins[1].Set(twins[1].params[i], testkit.Must(twins[0].Values(p))(t)))
				}
			}
			expectFactors(t, device, twins[0])
		}
	})
}

// expectFactors checks that a step has factored rows where the device can, and that they are dropped if they are not finite.
func expectFactors(t *testing.T, device kernels.Device, m *toy) {
	batch, table := toyBatch(1, toyTokens, m.items), m.params[0]
	testkit.Check(t, m.Set(m.params[3], slices.Repeat([]float32{float32(math.NaN())}, toyDim)))
	before := testkit.Must(m.Values(table))(t)
	m.backward(batch)
	weights := testkit.Must(kernels.Download[float32](device, m.sparse.factors.Weights))(t)
	if some := slices.ContainsFunc(weights, func(weight float32) bool { return weight != 0 }); some != device.Info().FactorsRows {
		t.Errorf("whether rows are factored is %v", some)
	}
	testkit.Check(t, m.Update(toyUpdate(5)))
	if norm := testkit.Must(m.Norm())(t); !math.IsInf(float64(norm), 1) || !slices.Equal(testkit.Must(m.Values(table))(t), before) {
		t.Errorf("a step that is not finite has the norm %v, or changed the table", norm)
	}
}

func TestOnlyWeightsAndSumsGrowWithASparseTable(t *testing.T) {
	held := func(items int) int {
		device := cpu.New()
		testkit.CloseLater(t, device)
		newToy(t, device, items, sparseTableOnly).step(toyUpdate(1), toyBatch(1, toyTokens, 1000))
		return device.Allocated() - items*(kernels.F32.Pad(toyDim)+1)*kernels.F32.Size()
	}
	const slack = 1024 // more of the negatives are distinct
	if few, many := held(1000), held(64000); many > few+slack {
		t.Errorf("the rest takes %d bytes with 1,000 items, and %d with 64,000", few, many)
	}
}

func TestRoomCannotGrowWithinABatch(t *testing.T) {
	m := newToy(t, cpu.New(), 1000, sparseTableOnly)
	m.reserve(4)
	m.backward(toyBatch(1, 4, 1000))
	_, err := m.Reserve(500)
	kerneltest.Refused(t, err, "middle of a batch")
}

func TestSparseTableIsDrawnAlikeOnEveryDevice(t *testing.T) {
	draw := func(t *testing.T, device kernels.Device) []float32 {
		m := newToy(t, device, 2000, sparseTableOnly)
		testkit.Check(t, m.Draw(m.params[0], rand.New(rand.NewPCG(3, 4))))
		return testkit.Must(m.Values(m.params[0]))(t)
	}
	want := draw(t, cpu.New())
	if deviation := float64(normOf(want)) / math.Sqrt(float64(len(want))); math.Abs(deviation-0.3) > 0.01 {
		t.Errorf("the deviation is %v, want 0.3", deviation)
	}
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		if !slices.Equal(draw(t, device), want) {
			t.Error("the values differ from the CPU's")
		}
	})
}
