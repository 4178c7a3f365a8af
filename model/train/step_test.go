package train

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
)

func inFP8(options Options) Options {
	options.Precision, options.ForceFP8 = "fp8", true
	return options
}

// inBothPrecisions runs a test on every device, in its own precision and in FP8.
func inBothPrecisions(t *testing.T, run func(t *testing.T, spy *kerneltest.Spy, options Options)) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		spy := &kerneltest.Spy{Device: device}
		t.Run("float", func(t *testing.T) { run(t, spy, on(spy)) })
		t.Run("fp8", func(t *testing.T) { run(t, spy, inFP8(on(spy))) })
	})
}

func checkGradients(t *testing.T, trainer *Trainer, got, want [][]float32, bound float64) {
	t.Helper()
	for i, p := range trainer.network.Params {
		if _, relativeL2 := testkit.Errors(got[i], want[i]); !(relativeL2 <= bound) {
			t.Errorf("the gradient of %s is off by %.1e", p.Name, relativeL2)
		}
	}
}

// Differences need f32, so a GPU is compared with the CPU instead, below.
func TestGradientsMatchFiniteDifferences(t *testing.T) {
	config, histories := smallConfig(t), randomBatch(1, 9, 1, 30, 4)
	trainer := newSmall(t, config, Options{Options: model.Options{Device: "cpu"}})
	random := rand.New(rand.NewPCG(5, 6))
	for _, p := range trainer.network.Params { // initial weights are so small that the loss is all curvature
		values := make([]float32, p.Len())
		for i := range values {
			values[i] = float32(0.3 * random.NormFloat64())
		}
		testkit.Check(t, trainer.state.Set(p, values))
	}
	_, gradients := lossAndGradients(t, trainer, histories)
	for i, p := range trainer.network.Params {
		// Along the gradient, the loss's slope is the gradient's length.
		values, length := testkit.Must(trainer.state.Values(p))(t), 0.0
		for _, slope := range gradients[i] {
			length = math.Hypot(length, float64(slope))
		}
		lossAt := func(distance float64) float64 {
			moved := slices.Clone(values)
			for j := range moved {
				moved[j] += float32(distance/length) * gradients[i][j]
			}
			testkit.Check(t, trainer.state.Set(p, moved))
			loss, _ := lossAndGradients(t, trainer, histories)
			return float64(loss)
		}
		const distance = 5e-3
		if slope := (lossAt(distance) - lossAt(-distance)) / (2 * distance); !(math.Abs(slope-length) <= 5e-3*length) {
			t.Errorf("%s: the slope is %.5f, and the gradient's length %.5f", p.Name, slope, length)
		}
		testkit.Check(t, trainer.state.Set(p, values))
	}
}

func TestGPUStepMatchesCPUWithDropout(t *testing.T) {
	config, histories := smallConfig(t), randomBatch(2, 30, 1, 17, 30, 25, 29)
	trainer := newSmall(t, config, on(testenv.GPU(t)))
	loss, gradients := lossAndGradients(t, trainer, histories)
	wantLoss, want := lossAndGradients(t, newSmall(t, config, Options{Options: model.Options{Device: "cpu"}}), histories)
	checkLoss(t, trainer.lease.Device, 0, loss, wantLoss)
	checkGradients(t, trainer, gradients, want, 0.05)
}

func TestFP8StepIsCloseToFloat(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		config, histories := smallConfig(t), randomBatch(3, slices.Repeat([]int{30}, 10)...)
		config.Dim, config.Heads = 144, 3
		trainer := newSmall(t, config, inFP8(on(device)))
		loss, gradients := lossAndGradients(t, trainer, histories)
		wantLoss, want := lossAndGradients(t, newSmall(t, config, on(device)), histories)
		if loss == wantLoss || math.Abs(float64(loss/wantLoss)-1) > 0.02 {
			t.Errorf("the loss is %v in FP8 and %v without", loss, wantLoss)
		}
		// An e4m3 value is off by 2.6% on average, and a gradient passes through a dozen roundings.
		checkGradients(t, trainer, gradients, want, 0.2)
	})
}

func TestStepHasNoSpareLaunches(t *testing.T) {
	inBothPrecisions(t, func(t *testing.T, spy *kerneltest.Spy, options Options) {
		forward := "norm, linear, hstu attention, norm, linear, "
		linearBackward := "weight gradient, linear backward, "
		if options.ForceFP8 { // only weights are quantised on the way forward
			forward = strings.ReplaceAll(forward, "linear", "quantize, fp8 linear")
			linearBackward = "quantize, quantize, fp8 weight gradient, fp8 linear backward, "
		}
		backward := linearBackward + "bias gradient, norm backward, hstu attention backward, silu backward, " + linearBackward + "norm backward, "
		want := "sample negatives, embed, " + forward + forward + "norm, sampled softmax, sampled softmax backward, norm backward, " +
			backward + backward + "embed backward"
		spy.ChainWidth = new(int)
		trainer := newSmall(t, smallConfig(t), options)
		plan := testkit.Must(trainer.plans.Get(planKey{Capacity: features.CapacityFor(1, 1)}, trainer.newStepPlan))(t)
		if got := strings.Join(plan.Launches(), ", "); got != want {
			t.Errorf("launches:\n%s\nwant:\n%s", got, want)
		}
		testkit.Must(trainer.Step(t.Context(), randomBatch(1, 5)))(t)
		spy.Buffers, spy.Writes, spy.Reads = nil, 0, 0
		testkit.Must(trainer.Step(t.Context(), randomBatch(2, 20)))(t)
		if len(spy.Buffers) != 0 || spy.Writes != 2 || spy.Reads != 2 { // the inputs and the rate; the loss and the norm
			t.Errorf("a steady step made %d allocations, %d writes and %d reads", len(spy.Buffers), spy.Writes, spy.Reads)
		}
	})
}

func TestShortBatchAfterLongOverNaN(t *testing.T) {
	inBothPrecisions(t, func(t *testing.T, spy *kerneltest.Spy, options Options) {
		long, short := randomBatch(4, slices.Repeat([]int{30}, 8)...), randomBatch(5, 2, 1, 7, 1, 3)
		run := func(spoil bool) (*Trainer, float32, [][]float32) {
			trainer := newSmall(t, smallConfig(t), options)
			spy.Buffers = nil
			lossAndGradients(t, trainer, long)
			if spoil {
				testkit.Check(t, spy.PoisonArena())
			}
			loss, gradients := lossAndGradients(t, trainer, short)
			if len(spy.Buffers) != 2 {
				t.Fatalf("%d buffers: the batches should share a plan and its arena", len(spy.Buffers))
			}
			return trainer, loss, gradients
		}
		_, wantLoss, want := run(false)
		trainer, loss, gradients := run(true)
		checkLoss(t, spy, 0, loss, wantLoss)
		checkGradients(t, trainer, gradients, want, kerneltest.Bound(spy, 1e-4, 0.05))
	})
}

func TestPaddingStaysZero(t *testing.T) {
	inBothPrecisions(t, func(t *testing.T, spy *kerneltest.Spy, options Options) {
		config := smallConfig(t)
		config.WeightDecay = 0.1
		trainer := newSmall(t, config, options)
		for seed := range uint64(4) {
			testkit.Must(trainer.Step(t.Context(), randomBatch(seed, 12, 30, 3)))(t)
			spy.Buffers = spy.Buffers[len(spy.Buffers)-1:] // the arena is allocated last
			testkit.Check(t, spy.PoisonArena())
		}
		for _, p := range trainer.network.Params {
			whole := p.Tensor()
			whole.Cols = whole.Stride
			values := slices.DeleteFunc(testkit.Must(kernels.Download[float32](spy, whole))(t), func(value float32) bool { return value == 0 })
			if len(values) != p.Len() {
				t.Errorf("%s has %d values that are not zero, want %d", p.Name, len(values), p.Len())
			}
		}
	})
}

func TestReplaysDifferAndEqualSingleLaunches(t *testing.T) {
	inBothPrecisions(t, func(t *testing.T, spy *kerneltest.Spy, options Options) {
		config, histories := smallConfig(t), randomBatch(6, 10, 20)
		config.Rate = 1e-20 // so that only the random numbers change the loss
		replayed, launched := newSmall(t, config, options), newSmall(t, config, options)
		var before float32
		for range 3 {
			loss := testkit.Must(replayed.Step(t.Context(), histories))(t)
			plan := uploaded(t, launched, histories)
			spy.Unrecorded = true
			testkit.Check(t, plan.Run())
			spy.Unrecorded = false
			launched.contents.Provenance.Steps++
			if want := testkit.Must(plan.meanLoss(nil))(t); math.Abs(float64(loss-want)) > 1e-5 || math.Abs(float64(loss-before)) < 1e-3 {
				t.Errorf("the replay gives %v, single launches %v, and the step before %v", loss, want, before)
			}
			before = loss
		}
	})
}

func TestOutOfMemory(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		spy, before := &kerneltest.Spy{Device: device}, device.Allocated()
		spy.Limit = before + 1000
		_, err := NewForItems(smallConfig(t), []string{"a"}, on(spy))
		if _, found := errors.AsType[*kernels.OutOfMemoryError](err); !found || device.Allocated() != before {
			t.Errorf("got %v, with %d bytes left behind", err, device.Allocated()-before)
		}
		spy.Limit = 0
		trainer := newSmall(t, smallConfig(t), on(spy))
		spy.Limit = device.Allocated() + 100_000
		_, err = trainer.Step(t.Context(), randomBatch(1, 30, 30))
		if _, found := errors.AsType[*kernels.OutOfMemoryError](err); !found || !strings.Contains(err.Error(), "needed") {
			t.Errorf("got %v", err)
		}
		spy.Limit = 0
		testkit.Must(trainer.Step(t.Context(), randomBatch(1, 30, 30)))(t)
	})
}

func TestStepRefusals(t *testing.T) {
	trainer := newSmall(t, smallConfig(t), Options{Options: model.Options{Device: "cpu"}})
	for says, histories := range map[string][]dataset.History{
		"empty":   nil,
		"1 items": {{Items: []int32{1}, Times: []int64{1}}},
		"0 times": {{Items: []int32{1, 2}}},
		"item 40": {{Items: []int32{1, smallItems}, Times: []int64{1, 2}}},
		"item -1": {{Items: []int32{-1, 1}, Times: []int64{1, 2}}},
		"seconds": {{Items: []int32{1, 2}, Times: []int64{1, math.MaxInt64}}},
	} {
		_, err := trainer.Step(t.Context(), histories)
		kerneltest.Refused(t, err, says)
	}
	kerneltest.Refused(t, trainer.Fit(t.Context(), nil), "no log")

	testkit.Check(t, trainer.state.Set(trainer.network.Items.IDs(), slices.Repeat([]float32{float32(math.NaN())}, trainer.network.Items.IDs().Len())))
	if _, err := trainer.Step(t.Context(), randomBatch(1, 5)); err == nil || !strings.Contains(err.Error(), "diverged") {
		t.Errorf("a loss of NaN gives %v", err)
	}
	if _, err := trainer.Snapshot(); err == nil || !strings.Contains(err.Error(), "items.weight") {
		t.Errorf("weights of NaN give %v", err)
	}
	testkit.Check(t, trainer.Close())
	if _, err := trainer.Step(t.Context(), randomBatch(1, 5)); !errors.Is(err, model.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
