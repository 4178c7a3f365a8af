package layers

import (
	"math"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

type tableChoice = func(*TrainOptions, []*Param)

func eachDeviceAndTable(t *testing.T, run func(t *testing.T, device kernels.Device, table tableChoice)) {
	testenv.Deterministic(t, func(t *testing.T, device kernels.Device) {
		eachTable(t, func(t *testing.T, table tableChoice) { run(t, device, table) })
	})
}

func normOf(values []float32) float32 {
	var sum float64
	for _, value := range values {
		sum += float64(value) * float64(value)
	}
	return float32(math.Sqrt(sum))
}

func TestPartsOfABatchGiveItsUpdate(t *testing.T) {
	eachDeviceAndTable(t, func(t *testing.T, device kernels.Device, table tableChoice) {
		whole, parted := newToy(t, device, 500, table), newToy(t, device, 500, table)
		for step := range int64(2) {
			batch := toyBatch(uint64(step), 50, 500)
			withContext := append([]toyToken{{item: 3, positive: -1}, {item: 4, positive: -1}}, batch[:5]...)
			want, got := whole.step(toyUpdate(step+1), batch), parted.step(toyUpdate(step+1), withContext, batch[5:41], batch[41:])
			whole.expectNear("norm", []float32{got}, []float32{want})
			whole.expectNear("state", parted.state(), whole.state())
		}
	})
}

func TestClippingScalesAllGradientsAlike(t *testing.T) {
	eachDeviceAndTable(t, func(t *testing.T, device kernels.Device, table tableChoice) {
		m := newToy(t, device, 100, table)
		m.reserve(toyTokens)
		m.backward(toyBatch(1, 40, 100))
		norm, want, update := normOf(m.each(m.Gradient)), testkit.Must(m.Gradient(m.params[2]))(t), toyUpdate(1)
		update.Guard, update.Clip = false, norm/4
		m.expectNear("norm", []float32{m.step(update)}, []float32{norm})
		for i := range want {
			want[i] *= (1 - update.AdamW.Beta1) / 4
		}
		m.expectNear("mean", testkit.Must(m.Moments(m.params[2]))(t)["mean"], want)
	})
}

func TestAStepThatIsNotFiniteChangesNothing(t *testing.T) {
	eachDeviceAndTable(t, func(t *testing.T, device kernels.Device, table tableChoice) {
		m, unharmed := newToy(t, device, 100, table), newToy(t, device, 100, table)
		first, second := toyBatch(1, 40, 100), toyBatch(2, 40, 100)
		m.step(toyUpdate(1), first)
		before, bias := m.state(), testkit.Must(m.Values(m.params[3]))(t)
		testkit.Check(t, m.Set(m.params[3], slices.Repeat([]float32{float32(math.NaN())}, toyDim)))
		if norm := m.step(toyUpdate(2), first); !math.IsInf(float64(norm), 1) {
			t.Errorf("the norm is %v", norm)
		}
		testkit.Check(t, m.Set(m.params[3], bias))
		if !slices.Equal(m.state(), before) {
			t.Error("the step changed weights or moments")
		}
		m.step(toyUpdate(2), second)
		unharmed.step(toyUpdate(1), first)
		unharmed.step(toyUpdate(2), second)
		if !slices.Equal(m.state(), unharmed.state()) {
			t.Error("the next step was affected")
		}
	})
}

func TestFrozenWeightsStay(t *testing.T) {
	const items, frozenRows = 30, 11
	eachDeviceAndTable(t, func(t *testing.T, device kernels.Device, table tableChoice) {
		free := newToy(t, device, items, table)
		m := newToy(t, device, items, func(o *TrainOptions, params []*Param) {
			table(o, params)
			o.Frozen, o.FrozenRows = params[2:3], frozenRows
		})
		weightStart, batch := (items+1)*toyDim, toyBatch(1, toyTokens, items)
		isFrozen := func(i int) bool { return i < frozenRows*toyDim || i >= weightStart && i < weightStart+toyDim*toyDim }
		free.reserve(toyTokens)
		free.backward(batch)
		before, gradient := m.each(m.Values), free.each(free.Gradient)
		free.step(toyUpdate(1))
		norm := m.step(toyUpdate(1), batch)
		got, want := m.each(m.Values), free.each(free.Values)
		for i := range want {
			if isFrozen(i) {
				want[i], gradient[i] = before[i], 0
			}
		}
		if !slices.Equal(got, want) {
			t.Error("frozen weights moved, or the others did not move as they do alone")
		}
		m.expectNear("norm", []float32{norm}, []float32{normOf(gradient)})
		if moments := testkit.Must(m.Moments(m.params[2]))(t); len(moments) != 0 {
			t.Errorf("a frozen parameter has %d moments", len(moments))
		}
	})
}

func TestRestoredStateContinuesBitForBit(t *testing.T) {
	eachDeviceAndTable(t, func(t *testing.T, device kernels.Device, table tableChoice) {
		m, resumed := newToy(t, device, 203, table), newToy(t, device, 203, table)
		m.step(toyUpdate(1), toyBatch(1, 60, 203))
		for i, p := range m.params {
			testkit.Check(t, resumed.Set(resumed.params[i], testkit.Must(m.Values(p))(t)))
			testkit.Check(t, resumed.SetMoments(resumed.params[i], testkit.Must(m.Moments(p))(t)))
		}
		update, batch := toyUpdate(2), toyBatch(2, 60, 203)
		update.Clip = 0.01
		if m.step(update, batch) != resumed.step(update, batch) || !slices.Equal(m.state(), resumed.state()) {
			t.Error("the runs differ")
		}
		kerneltest.Refused(t, m.SetMoments(m.params[0], map[string][]float32{"velocity": nil}), "items", "velocity")
		for _, p := range m.params {
			testkit.Check(t, m.SetMoments(p, nil))
		}
		if left := normOf(m.state()[len(m.each(m.Values)):]); left != 0 {
			t.Errorf("cleared moments have the norm %v", left)
		}
	})
}

func TestWrongTrainOptionsAreRefused(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		table, vector := NewMatrix("table", Width(5), Width(4), nil), NewVector("vector", 4, nil)
		for word, options := range map[string]TrainOptions{
			"not among": {Frozen: []*Param{NewVector("other", 1, nil)}},
			"need":      {Sparse: true},
			"no table":  {Sparse: true, Table: vector},
			"6 rows":    {FrozenRows: 6, Table: table},
		} {
			_, err := NewTrainable(device, []*Param{table, vector}, options)
			kerneltest.Refused(t, err, word)
		}
		_, err := NewTrainable(device, []*Param{NewMatrix("huge", Width(40_000_000), Width(128), nil)}, TrainOptions{})
		kerneltest.Refused(t, err, "sparse")
	})
}
