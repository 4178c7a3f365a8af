package arch

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

const (
	testItems = 30
	testRows  = 48 // of a plan, a few more than are live
)

var testOffsets = []int32{0, 9, 10, 36, 40}

// testShape has heads of an odd size, and rows that need padding.
func testShape(architecture string) Shape {
	c := Shape{
		Architecture: architecture, Dim: 20, Blocks: 2, Heads: 4, MaxLen: 30, Dropout: 0.2,
	}
	if c.Has(Transformer) {
		c.KeyHeads, c.FeedForward = 2, 28
	}
	return c
}

func eachArchitecture(t *testing.T, run func(t *testing.T, c Shape)) {
	for _, architecture := range []string{SASRec, Transformer, STU, "hstu+transformer", "transformer+hstu"} {
		t.Run(architecture, func(t *testing.T) { run(t, testShape(architecture)) })
	}
}

// rig runs a network on one fixed batch.
type rig struct {
	t       *testing.T
	device  kernels.Device
	network *Network
	state   *layers.Trainable
	values  map[string][]float32
}

func newCPU(t *testing.T) kernels.Device {
	device := cpu.New()
	testkit.CloseLater(t, device)
	return device
}

// newRig draws weights that are far larger than initial ones, so that every term matters.
func newRig(t *testing.T, device kernels.Device, c Shape) *rig {
	r := &rig{t: t, device: device, network: New(c, testItems), values: map[string][]float32{}}
	r.state = testkit.Must(layers.NewTrainable(device, r.network.Params, layers.TrainOptions{}))(t)
	t.Cleanup(r.state.Free)
	random := rand.New(rand.NewPCG(1, 2))
	for _, p := range r.network.Params {
		values := p.Draw(random)
		for i := range values {
			values[i] += float32(0.1 * random.NormFloat64())
			// Each ReLU stays on or off: one that rounding flips changes a gradient by far more than the rounding.
			if strings.HasSuffix(p.Name, ".up.bias") {
				values[i] += float32(4 - i%2*8)
			}
		}
		r.values[p.Name] = values
		testkit.Check(t, r.state.Set(p, values))
	}
	return r
}

func constant[E kernels.Element](r *rig, b *graph.Builder, name string, dtype kernels.DType, rows int, values []E) *graph.Value {
	tensor := testkit.Must(kernels.NewTensor(r.device, dtype, rows, len(values)/rows))(r.t)
	testkit.Check(r.t, kernels.Upload(r.device, tensor, values))
	return b.External(name, tensor)
}

// tokenAt returns a live row's item, position and time.
func tokenAt(row int) (item, position int32, time int64) {
	for _, offset := range testOffsets {
		if int(offset) <= row {
			position = int32(row) - offset
		}
	}
	return int32(FirstItemRow + row*7%testItems), position, int64(row * row * row)
}

// pass says how a network is run.
type pass struct {
	training bool // with dropout, and the gradient of a fixed weighted sum of the outputs
	lastRows bool // only each sequence's last row is a query of the last block
}

// run returns the live rows of the encoding, and their weighted sum.
func (r *rig) run(p pass) (encoded []float32, loss float64) {
	b, sequences := graph.NewBuilder(r.device.Info()), len(testOffsets)-1
	items, positions, times := make([]int32, testRows), make([]int32, testRows), make([]int64, testRows)
	for row := range items {
		items[row], positions[row], times[row] = tokenAt(row)
	}
	schedule := func(name string, queries int) *layers.Schedule {
		capacity := kernels.Capacity{Sequences: sequences, Queries: queries, Keys: testRows, Backward: p.training}
		return layers.NewSchedule(b, name, capacity, r.device.ScheduleLen(capacity))
	}
	tokens := layers.Tokens{
		Live:  constant(r, b, "live", kernels.I32, 1, testOffsets[sequences:]),
		Items: constant(r, b, "items", kernels.I32, 1, items), Positions: constant(r, b, "positions", kernels.I32, 1, positions),
	}
	tokens.Schedule, tokens.KeyTimes = schedule("all", testRows), constant(r, b, "times", kernels.I64, 1, times)
	tokens.QueryTimes = tokens.KeyTimes
	if p.training {
		tokens.Keys = tokens.KeyTimes
	}
	live := int(testOffsets[sequences])
	var wanted *layers.Selection
	if p.lastRows {
		rows, lastTimes := make([]int32, sequences), make([]int64, sequences)
		for i, end := range testOffsets[1:] {
			rows[i], lastTimes[i] = end-1, times[end-1]
		}
		live, wanted = sequences, &layers.Selection{Rows: constant(r, b, "last rows", kernels.I32, 1, rows), Attention: &layers.Sequences{
			Schedule: schedule("last", sequences), QueryTimes: constant(r, b, "last times", kernels.I64, 1, lastTimes), KeyTimes: tokens.KeyTimes,
		}}
	}

	y := r.network.Encode(b, tokens, wanted)
	weights := layers.NewMatrix("", layers.Width(y.Rows), layers.Width(y.Cols), layers.Normal(1)).Draw(rand.New(rand.NewPCG(3, 4)))
	out := b.New(graph.Shape{Type: kernels.F32, Rows: y.Rows, Cols: y.Cols})
	b.Apply(graph.Op{
		Name: "widen", In: []*graph.Value{y}, Out: []*graph.Value{out}, Wrt: []*graph.Value{y},
		Launch: func(f *graph.Frame) error { return f.Device.Copy(kernels.Copy{From: f.Tensor(y), To: f.Tensor(out)}) },
		Backward: func([]*graph.Value) []*graph.Value {
			return []*graph.Value{constant(r, b, "weights", y.Type, y.Rows, weights)}
		},
	})
	b.Output(out)
	if p.training {
		b.Backward(out)
	}

	// The plan runs in an arena of NaN, which the dead rows keep.
	arena := graph.NewArena(poisoned{r.device})
	defer arena.Free()
	plan := testkit.Must(b.Lower(arena))(r.t)
	defer plan.Free()
	batch := kernels.Batch{Queries: kernels.Slots{Offsets: testOffsets}, Mask: kernels.Mask{Causal: true}}
	testkit.Check(r.t, tokens.Schedule.Fill(r.device, plan, batch))
	if wanted != nil {
		batch.Queries, batch.Keys = kernels.Slots{Offsets: []int32{0, 1, 2, 3, 4}}, batch.Queries
		testkit.Check(r.t, wanted.Attention.Schedule.Fill(r.device, plan, batch))
	}
	testkit.Check(r.t, errors.Join(plan.Start(), plan.Download()))
	for row := range live {
		encoded = append(encoded, graph.Row[float32](plan, out, row)...)
	}
	for i, value := range encoded {
		loss += float64(value) * float64(weights[i])
	}
	return encoded, loss
}

// gradients runs a rig's first training pass.
func (r *rig) gradients() (gradients [][]float32) {
	r.run(pass{training: true})
	for _, p := range r.network.Params {
		gradients = append(gradients, testkit.Must(r.state.Gradient(p))(r.t))
	}
	return gradients
}

// poisoned is a device whose new memory is NaN in every float type.
type poisoned struct{ kernels.Device }

func (d poisoned) Alloc(size int) (kernels.Buffer, error) {
	buffer, err := d.Device.Alloc(size)
	if err != nil {
		return nil, err
	}
	return buffer, d.Write(buffer, 0, bytes.Repeat([]byte{0xFF}, size))
}

func expectClose(t *testing.T, name string, got, want []float32, bound float64) {
	t.Helper()
	if _, relativeL2 := testkit.Errors(got, want); !(relativeL2 <= bound) {
		t.Errorf("%s is off by %.1e in relative L2, and the bound is %.1e", name, relativeL2, bound)
	}
}
