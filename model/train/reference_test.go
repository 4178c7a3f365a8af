package train

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/weights"
)

// referenceStep is a trainer at the weights of Meta's checkpoint, with the batch and negatives of its recorded step.
func referenceStep(t *testing.T, device kernels.Device, architecture string) (*Trainer, []dataset.History, *weights.File) {
	step := testkit.Must(weights.Read(testenv.Shared(t, "reference", architecture, "step.safetensors")))(t)
	imported := testkit.Must(model.Import(testenv.Shared(t, "reference", architecture, "checkpoint.pt"), model.ImportOptions{Heads: 2}))(t)
	integers := func(name string) []int64 { return testkit.Must(step.Tensors[name].Int64())(t) }

	config := imported.Describe().Config
	config.Dropout, config.Negatives = 0, step.Tensors["negatives"].Shape[1]
	items := make([]string, imported.Describe().Items)
	for i := range items {
		items[i] = strconv.Itoa(i + 1)
	}
	trainer := testkit.Must(NewForItems(config, items, on(device)))(t)
	testkit.CloseLater(t, trainer)
	for _, p := range trainer.network.Params {
		testkit.Check(t, trainer.state.Set(p, testkit.Must(inside.File(imported).Weights.Float32(p.Name))(t)))
	}
	trainer.negatives = func(b *graph.Builder, tokens layers.Tokens) *graph.Value {
		tensor := testkit.Must(kernels.NewTensor(device, kernels.I32, tokens.Items.Cols, config.Negatives))(t)
		t.Cleanup(tensor.Buffer.Free)
		rows := make([]int32, tensor.Rows*tensor.Cols)
		for i, row := range integers("negatives") {
			rows[i] = int32(row)
		}
		testkit.Check(t, kernels.Upload(device, tensor, rows))
		return b.External("negatives", tensor)
	}

	offsets := integers("offsets")
	histories := make([]dataset.History, len(offsets)-1)
	for user := range histories {
		h := &histories[user]
		for row := offsets[user]; row < offsets[user+1]; row++ {
			h.Items, h.Times = append(h.Items, int32(integers("items")[row]-1)), append(h.Times, integers("times")[row])
		}
		h.Items, h.Times = append(h.Items, int32(integers("target_items")[user]-1)), append(h.Times, integers("target_times")[user])
	}
	return trainer, histories, step
}

func eachReference(t *testing.T, run func(*testing.T, kernels.Device, *Trainer, []dataset.History, *weights.File)) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for _, architecture := range []string{arch.HSTU, arch.SASRec} {
			t.Run(architecture, func(t *testing.T) {
				trainer, histories, step := referenceStep(t, device, architecture)
				run(t, device, trainer, histories, step)
			})
		}
	})
}

func checkLoss(t *testing.T, device kernels.Device, step int, got, want float32) {
	t.Helper()
	relative := math.Abs(float64(got-want)) / float64(want)
	t.Logf("loss %d: %.6f, off by %.1e", step, got, relative)
	if !(relative <= kerneltest.Bound(device, 1e-4, 0.01)) {
		t.Errorf("loss %d is %v, want %v", step, got, want)
	}
}

// reluWatch is a device that keeps the live inputs of each ReLU or, with a lead, takes those whose sign differs from it.
type reluWatch struct {
	kernels.Device
	inputs       [][]float32
	lead         *reluWatch
	flips, units int
	farthestFlip float64 // from 0, as a share of the largest input
}

func (w *reluWatch) Activate(args kernels.Activate) error {
	if args.Function != kernels.ReLU {
		return w.Device.Activate(args)
	}
	return errors.Join(w.watch(args), w.Device.Activate(args))
}

// Chain watches a fused ReLU afterwards, since the backward pass keeps its input. Only the lead has chains.
func (w *reluWatch) Chain(args kernels.Chain) error {
	err := w.Device.Chain(args)
	for _, link := range args.Links {
		if relu, ok := link.Op.(kernels.Activate); ok && relu.Function == kernels.ReLU {
			err = errors.Join(err, w.watch(relu))
		}
	}
	return err
}

func (w *reluWatch) watch(args kernels.Activate) error {
	live, err := kernels.Download[int32](w.Device, args.Live)
	if err != nil {
		return err
	}
	x := args.X.SliceRows(0, int(live[0]))
	values, err := kernels.Download[float32](w.Device, x)
	if err != nil {
		return err
	}
	for i := 0; w.lead != nil && i < len(values); i++ {
		if led := w.lead.inputs[len(w.inputs)][i]; led > 0 != (values[i] > 0) {
			largest := max(slices.Max(values), -slices.Min(values))
			w.flips, w.farthestFlip, values[i] = w.flips+1, max(w.farthestFlip, math.Abs(float64((values[i]-led)/largest))), led
		}
	}
	w.inputs, w.units = append(w.inputs, values), w.units+len(values)
	return kernels.Upload(w.Device, x, values)
}

// withReLUsOf returns the gradients of SASRec's recorded step in f32, but with each ReLU on the side of 0 that it
// takes on device. One that bf16 rounds across 0 gives or takes a token's whole gradient, which no precision bounds.
func withReLUsOf(t *testing.T, device kernels.Device) (gradients [][]float32) {
	lead := &reluWatch{Device: device}
	follower := &reluWatch{Device: cpu.New(), lead: lead}
	testkit.CloseLater(t, follower)
	var trainer *Trainer
	for _, watch := range []*reluWatch{lead, follower} {
		var histories []dataset.History
		trainer, histories, _ = referenceStep(t, &kerneltest.Spy{Device: watch, Unrecorded: true}, arch.SASRec)
		testkit.Check(t, uploaded(t, trainer, histories).Run())
	}
	t.Logf("%d of %d ReLUs flip, by at most %.1e of the largest input", follower.flips, follower.units, follower.farthestFlip)
	if follower.flips > follower.units/100 || !(follower.farthestFlip <= 2e-2) {
		t.Error("that is more than rounding")
	}
	for _, p := range trainer.network.Params {
		gradients = append(gradients, testkit.Must(trainer.state.Gradient(p))(t))
	}
	return gradients
}

func TestGradientsMatchMeta(t *testing.T) {
	eachReference(t, func(t *testing.T, device kernels.Device, trainer *Trainer, histories []dataset.History, step *weights.File) {
		loss, gradients := lossAndGradients(t, trainer, histories)
		checkLoss(t, device, 0, loss, testkit.Must(step.Float32("loss"))(t)[0])
		var sameReLUs [][]float32
		if trainer.contents.Config.Architecture == arch.SASRec && device.Info().Float != kernels.F32 {
			sameReLUs = withReLUsOf(t, device)
		}
		for i, p := range trainer.network.Params {
			source := arch.InMeta(trainer.contents.Shape, p)
			want := source.Extract(testkit.Must(step.Float32("grad."+source.Key, source.Shape...))(t))
			if sameReLUs != nil {
				want = sameReLUs[i]
			}
			ofLargest, relativeL2 := testkit.Errors(gradients[i], want)
			t.Logf("%s: off by %.1e of the largest, %.1e in L2", p.Name, ofLargest, relativeL2)
			if !(relativeL2 <= 0.05) || device.Info().Float == kernels.F32 && !(ofLargest <= 1e-4) {
				t.Errorf("the gradient of %s is out of bounds", p.Name)
			}
		}
	})
}

func TestTenStepsMatchMeta(t *testing.T) {
	eachReference(t, func(t *testing.T, device kernels.Device, trainer *Trainer, histories []dataset.History, step *weights.File) {
		for i, want := range testkit.Must(step.Float32("losses", 10))(t) {
			checkLoss(t, device, i, testkit.Must(trainer.Step(t.Context(), histories))(t), want)
		}
	})
}
