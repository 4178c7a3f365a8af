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
