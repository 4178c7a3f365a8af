package ops

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// rig builds a graph with every operand drawn on the host too.
type rig struct {
	*testing.T
	device kernels.Device
	graph  *gorgonia.ExprGraph
	dtype  tensor.Dtype
	random *rand.Rand
}

func newRig(t *testing.T, device kernels.Device, dtype tensor.Dtype) *rig {
	return &rig{t, device, gorgonia.NewGraph(), dtype, rand.New(rand.NewPCG(1, 2))}
}

// eachRig runs a test on every device and in both float types, and checks that it leaves no memory behind.
func eachRig(t *testing.T, run func(*rig)) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
			t.Run(dtype.String(), func(t *testing.T) {
				run(newRig(t, device, dtype))
				held := device.Allocated()
				if run(newRig(t, device, dtype)); device.Allocated() != held {
					t.Errorf("a second run left %d more bytes allocated", device.Allocated()-held)
				}
			})
		}
	})
}

// drawn is a node, and its value as the references lay it out.
type drawn struct {
	*gorgonia.Node
	reference.Matrix
	isDense bool // [sequences, heads, length, size]
}

func (r *rig) node(backing any, shape ...int) *gorgonia.Node {
	value := tensor.New(tensor.WithShape(shape...), tensor.WithBacking(backing))
	return gorgonia.NodeFromAny(r.graph, value, gorgonia.WithName(fmt.Sprint("input", len(r.graph.AllNodes()))))
}

func (r *rig) draw(shape ...int) drawn {
	cols := shape[len(shape)-1]
	m := reference.Generate(tensor.Shape(shape).TotalSize()/cols, cols, func(int, int) float64 { return reference.BF16(r.random.NormFloat64()) })
	if r.dtype == tensor.Float64 {
		return drawn{Node: r.node(slices.Clone(m.Data), shape...), Matrix: m}
	}
	return drawn{Node: r.node(converted[float32](m.Data), shape...), Matrix: m}
}

// heads draws an operand of attention.
func (r *rig) heads(shape ...int) drawn {
	d := r.draw(shape...)
	d.isDense = len(shape) == 4
	d.Matrix = d.byRow(d.Data)
	d.Cols = shape[1] * shape[len(shape)-1]
	d.Rows = len(d.Data) / d.Cols
	return d
}

// byRow puts values that are shaped as the node in the references' order.
func (d drawn) byRow(values []float64) reference.Matrix {
	if !d.isDense {
		return reference.Matrix{Data: values}
	}
	shape := d.Shape()
	heads, length, size := shape[1], shape[2], shape[3]
	return reference.Generate(shape[0]*length, heads*size, func(row, col int) float64 {
		return values[((row/length*heads+col/size)*length+row%length)*size+col%size]
	})
}

func floatsOf(value gorgonia.Value) []float32 {
	return slices.Clone(array{value.(*tensor.Dense)}.floats())
}

// expect differentiates Σ out ∘ dOut on a TapeMachine, and compares out and each input's gradient with want.
func (r *rig) expect(out *gorgonia.Node, dOut drawn, inputs []drawn, want ...reference.Matrix) {
	var result gorgonia.Value
	gorgonia.Read(out, &result)
	var nodes gorgonia.Nodes
	for _, input := range inputs {
		nodes = append(nodes, input.Node)
	}
	gradients := testkit.Must(gorgonia.Grad(gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.HadamardProd(out, dOut.Node)))), nodes...))(r)
	testkit.Check(r, gorgonia.NewTapeMachine(r.graph).RunAll())
	for i, like := range append([]drawn{dOut}, inputs...) {
		if i > 0 {
			result = gradients[i-1].Value()
		}
		got := converted[float32](like.byRow(converted[float64](floatsOf(result))).Data)
		ofLargest, _ := testkit.Errors(got, converted[float32](want[i].Data))
		if !(ofLargest <= kerneltest.Bound(r.device, 1e-5, 4.0/256)) || want[i].Largest() == 0 || !slices.Equal(result.Shape(), like.Shape()) {
			r.Errorf("result %d, of shape %v, is off by %.1e of its largest value, %v", i, result.Shape(), ofLargest, want[i].Largest())
		}
	}
}

func (r *rig) expectSDPA(q, k, v, dOut, bias drawn, options SDPAOptions, host reference.SDPA) {
	host.Q, host.K, host.V, host.Heads, host.KeyHeads, options.Bias = q.Matrix, k.Matrix, v.Matrix, q.Shape()[1], k.Shape()[1], bias.Node
	host.Bias.Values = bias.Matrix
	forward := host.Forward(reference.Exact, reference.FirstRows(q.Rows))
	want := host.Backward(reference.Exact, reference.FirstRows(q.Rows), reference.FirstRows(k.Rows), forward, dOut.Matrix)
	out := testkit.Must(SDPA(r.device, q.Node, k.Node, v.Node, options))(r)
	r.expect(out, dOut, []drawn{q, k, v, bias}, forward.Out, want.DQ, want.DK, want.DV, want.DBias)
}

func slotsAt(offsets ...int32) kernels.Slots { return kernels.Slots{Offsets: offsets} }

func TestDenseSDPA(t *testing.T) {
	eachRig(t, func(r *rig) {
		mask, lengths := kernels.Mask{Causal: true, TopLeft: true}, []int32{7, 3}
		options := SDPAOptions{Batch: &kernels.Batch{Keys: kernels.Slots{Lengths: lengths}, Mask: mask}, Visible: r.node([]bool{true, false, true, true, true, true, true}, 7)}
		r.expectSDPA(r.heads(2, 4, 5, 16), r.heads(2, 2, 7, 16), r.heads(2, 2, 7, 3), r.heads(2, 4, 5, 3), r.draw(4, 5, 7), options, reference.SDPA{
			Batch: kernels.Batch{Queries: slotsAt(0, 5, 10), Keys: kernels.Slots{Offsets: []int32{0, 7, 14}, Lengths: lengths}, Mask: mask}, Scale: 0.25,
			Bias:    reference.Broadcast{Sequences: 1, Heads: 4, Queries: 5},
			Visible: reference.Broadcast{Values: reference.Matrix{Rows: 1, Cols: 7, Data: []float64{1, 0, 1, 1, 1, 1, 1}}, Sequences: 1, Heads: 1, Queries: 1},
		})
	})
}

func TestPackedSDPA(t *testing.T) {
	eachRig(t, func(r *rig) {
		batch := kernels.Batch{Queries: slotsAt(1, 7, 7, 10), Mask: kernels.Mask{Causal: true, Targets: []int32{2, 0, 1}}}
		r.expectSDPA(r.heads(12, 2, 5), r.heads(12, 2, 5), r.heads(12, 2, 5), r.heads(12, 2, 5), r.draw(3, 1, 1, 6), SDPAOptions{Batch: &batch, Scale: 0.5},
			reference.SDPA{Batch: batch, Scale: 0.5, Bias: reference.Broadcast{Sequences: 3, Heads: 1, Queries: 1}})
	})
}

func TestHSTU(t *testing.T) {
	eachRig(t, func(r *rig) {
		q, k, v, dOut := r.heads(2, 2, 6, 5), r.heads(2, 2, 6, 5), r.heads(2, 2, 6, 9), r.heads(2, 2, 6, 9)
		position, time, dense := r.draw(11), r.draw(kernels.TimeBuckets), r.draw(2, 1, 6, 6)
		times := []int64{1, 5, 70, 900, 901, 1 << 40, 3, 3, 8, 4000, 50000, 50001}
		queries, mask := kernels.Slots{Lengths: []int32{6, 4}}, kernels.Mask{Causal: true}
		timesNode := r.node(times, 2, 6)
		out := testkit.Must(HSTU(r.device, q.Node, k.Node, v.Node, HSTUOptions{
			Batch: &kernels.Batch{Queries: queries, Mask: mask}, Alpha: 0.5,
			Position: position.Node, Time: time.Node, QueryTimes: timesNode, KeyTimes: timesNode, DenseBias: dense.Node,
		}))(r)
		queries.Offsets = []int32{0, 6, 12}
		host, rows := reference.HSTU{
			Q: q.Matrix, K: k.Matrix, V: v.Matrix, Heads: 2, Batch: kernels.Batch{Queries: queries, Mask: mask}, Alpha: 0.5, Scale: 1,
			Bias:      reference.RelativeBias{QueryTimes: times, KeyTimes: times, Position: position.Matrix, Time: time.Matrix},
			DenseBias: reference.DenseBias{Values: dense.Matrix, Heads: 1},
		}, reference.FirstRows(12)
		want := host.Backward(reference.Exact, rows, rows, dOut.Matrix)
		r.expect(out, dOut, []drawn{q, k, v, position, time, dense},
			host.Forward(reference.Exact, rows), want.DQ, want.DK, want.DV, want.DPosition, want.DTime, want.DDenseBias)
	})
}

func TestLinearFP8(t *testing.T) {
	product := func(a, b reference.Matrix, blockOfB kernels.Block) reference.Matrix {
		return reference.Product(reference.Quantize(a, kernels.Block1x128, 0).Values(), reference.Quantize(b, blockOfB, 0).Values())
	}
	eachRig(t, func(r *rig) {
		x, weight, bias, dOut := r.draw(2, 70, 150), r.draw(133, 150), r.draw(133), r.draw(2, 70, 133)
		r.expect(testkit.Must(LinearFP8(r.device, x.Node, weight.Node, bias.Node))(r), dOut, []drawn{x, weight, bias},
			reference.Epilogue{Bias: bias.Matrix}.Apply(reference.Exact, product(x.Matrix, weight.Matrix, kernels.Block128x128)).Out,
			product(dOut.Matrix, weight.Transposed(), kernels.Block128x128),
			product(dOut.Transposed(), x.Transposed(), kernels.Block1x128), reference.ColumnSum(dOut.Matrix))
	})
}

func hostRig(t *testing.T) *rig {
	device := cpu.New()
	testkit.CloseLater(t, device)
	return newRig(t, device, tensor.Float64)
}

// One input reaches both kinds of attention by several paths, through gorgonia's own ops.
func TestGradientsThroughAGraphMatchDifferences(t *testing.T) {
	r := hostRig(t)
	x, w := r.draw(6, 4), r.draw(4, 8)
	projected := gorgonia.Must(gorgonia.Tanh(gorgonia.Must(gorgonia.Mul(x.Node, w.Node))))
	h := gorgonia.Must(gorgonia.Transpose(gorgonia.Must(gorgonia.Reshape(projected, tensor.Shape{2, 3, 2, 4})), 0, 2, 1, 3))
	causal := &kernels.Batch{Mask: kernels.Mask{Causal: true}}
	first := gorgonia.Must(SDPA(r.device, h, h, h, SDPAOptions{Batch: causal}))
	unmasked := gorgonia.Must(SDPA(r.device, h, h, h, SDPAOptions{})) // must not be merged with the first
	second := gorgonia.Must(HSTU(r.device, first, h, gorgonia.Must(gorgonia.Sub(first, unmasked)), HSTUOptions{Batch: causal}))
	loss := gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Square(second))))
	var lossValue gorgonia.Value
	gorgonia.Read(loss, &lossValue)
	gradient := testkit.Must(gorgonia.Grad(loss, w.Node))(t)[0]
	machine := gorgonia.NewTapeMachine(r.graph)
	lossWith := func(index int, step float64) float64 {
		moved := slices.Clone(w.Data)
		moved[index] += step
		machine.Reset()
		testkit.Check(t, gorgonia.Let(w.Node, tensor.New(tensor.WithShape(4, 8), tensor.WithBacking(moved))))
		testkit.Check(t, machine.RunAll())
		return lossValue.Data().(float64)
	}
	const step = 3e-3
	lossWith(0, 0)
	got, want := floatsOf(gradient.Value()), make([]float32, len(w.Data))
	for i := range want {
		want[i] = float32((lossWith(i, step) - lossWith(i, -step)) / (2 * step))
	}
	if ofLargest, _ := testkit.Errors(got, want); !(ofLargest < 1e-3) || slices.Max(want) == 0 {
		t.Errorf("the gradient is %v, but differences give %v", got, want)
	}
}

// The output is linear in v, so Σ out = Σ v ∘ dv exactly if both passes drop the same weights.
func TestDropoutIsNewAtEachRunAndReplayedBackward(t *testing.T) {
	r := hostRig(t)
	q, v := r.draw(1, 2, 20, 4), r.draw(1, 2, 20, 4)
	sum := func(options SDPAOptions) (*gorgonia.Node, *gorgonia.Value) {
		node, value := gorgonia.Must(gorgonia.Sum(gorgonia.Must(SDPA(r.device, q.Node, q.Node, v.Node, options)))), new(gorgonia.Value)
		gorgonia.Read(node, value)
		return node, value
	}
	loss, dropped := sum(SDPAOptions{Dropout: 0.5})
	_, twin := sum(SDPAOptions{Dropout: 0.5})
	_, plain := sum(SDPAOptions{})
	dv := testkit.Must(gorgonia.Grad(loss, v.Node))(t)[0]
	machine, seen := gorgonia.NewTapeMachine(r.graph), map[any]bool{}
	for range 3 {
		testkit.Check(t, machine.RunAll())
		got, want := 0.0, (*dropped).Data().(float64)
		for i, gradient := range floatsOf(dv.Value()) {
			got += float64(gradient) * v.Data[i]
		}
		if max(got-want, want-got) > 1e-4 {
			t.Errorf("Σ v ∘ dv is %v, and Σ out %v", got, want)
		}
		seen[want], seen[(*twin).Data()], seen[(*plain).Data()] = true, true, true
		machine.Reset()
	}
	if len(seen) != 7 {
		t.Errorf("three runs of two layers with dropout and one without gave the sums %v", seen)
	}
	if testkit.Check(t, gorgonia.NewTapeMachine(r.graph, gorgonia.EvalMode()).RunAll()); (*dropped).Data() != (*plain).Data() {
		t.Errorf("under EvalMode the sum is %v, and %v without dropout", *dropped, *plain)
	}
}

func TestViewsAreReadByTheirStrides(t *testing.T) {
	r := hostRig(t)
	wide := tensor.New(tensor.WithShape(2, 3), tensor.WithBacking([]float64{1, 2, 9, 4, 8, 9}))
	sliced, transposed := testkit.Must(wide.Slice(nil, gorgonia.S(0, 2)))(t), tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float64{0, 0, 1, 0}))
	testkit.Check(t, transposed.T())
	out := testkit.Must(LinearFP8(r.device,
		gorgonia.NodeFromAny(r.graph, sliced, gorgonia.WithName("x")), gorgonia.NodeFromAny(r.graph, transposed, gorgonia.WithName("weight")), nil))(t)
	testkit.Check(t, gorgonia.NewTapeMachine(r.graph).RunAll())
	if ofLargest, _ := testkit.Errors(floatsOf(out.Value()), []float32{2, 0, 8, 0}); !(ofLargest < 1e-6) {
		t.Errorf("got %v", out.Value())
	}
}

// gorgonia tends to take such tensors for scalars, and a column for a vector.
func TestThinShapes(t *testing.T) {
	r := hostRig(t)
	one := r.node([]float64{3}, 1, 1, 1, 1)
	attended := gorgonia.Must(SDPA(r.device, one, one, one, SDPAOptions{}))
	product := gorgonia.Must(LinearFP8(r.device, r.node([]float64{2, 4}, 2), r.node([]float64{1, 1}, 1, 2), r.node([]float64{1}, 1)))
	visible, v := r.node([]bool{true, true}, 2), r.node([]float64{5, 7}, 1, 1, 2, 1)
	testkit.Check(t, gorgonia.Let(visible, tensor.New(tensor.WithShape(2, 1), tensor.WithBacking([]bool{false, true}))))
	masked := gorgonia.Must(SDPA(r.device, v, v, v, SDPAOptions{Visible: visible}))
	testkit.Check(t, gorgonia.NewTapeMachine(r.graph).RunAll())
	got := slices.Concat(floatsOf(attended.Value()), floatsOf(product.Value()), floatsOf(masked.Value()))
	if ofLargest, _ := testkit.Errors(got, []float32{3, 7, 7, 7}); !(ofLargest < 1e-6) {
		t.Errorf("got %v", got)
	}
}

func TestRefusals(t *testing.T) {
	r := hostRig(t)
	x := func(shape ...int) *gorgonia.Node { return r.draw(shape...).Node }
	errorOf := func(_ *gorgonia.Node, err error) error { return err }
	q, times := x(2, 4, 5, 8), r.node(make([]int64, 10), 10)
	sdpa := func(k, v *gorgonia.Node, options SDPAOptions) error { return errorOf(SDPA(r.device, q, k, v, options)) }
	hstu := func(options HSTUOptions) error { return errorOf(HSTU(r.device, q, q, q, options)) }
	packed, other := x(5, 2, 8), hostRig(t).draw(2, 4, 5, 8).Node
	for cause, err := range map[string]error{
		"the device is missing":      errorOf(SDPA(nil, q, q, q, SDPAOptions{})),
		"v is missing":               sdpa(q, nil, SDPAOptions{}),
		"k holds float32":            sdpa(r.node(make([]float32, 320), 2, 4, 5, 8), q, SDPAOptions{}),
		"want all":                   sdpa(packed, packed, SDPAOptions{}),
		"sequences or head size":     sdpa(x(2, 4, 5, 9), q, SDPAOptions{}),
		"more than their head size":  sdpa(q, x(2, 4, 6, 8), SDPAOptions{}),
		"past the limit of 256":      sdpa(q, x(2, 4, 5, 257), SDPAOptions{}),
		"do not divide":              sdpa(x(2, 3, 5, 8), x(2, 3, 5, 8), SDPAOptions{}),
		"Dropout is 1":               sdpa(q, q, SDPAOptions{Dropout: 1}),
		"does not broadcast":         sdpa(q, q, SDPAOptions{Bias: x(5, 4)}),
		"Visible holds float64":      sdpa(q, q, SDPAOptions{Visible: x(5, 5)}),
		"the same graph":             sdpa(q, other, SDPAOptions{}),
		"need a Batch":               errorOf(SDPA(r.device, packed, packed, packed, SDPAOptions{})),
		"want the 4 of q":            errorOf(HSTU(r.device, q, x(2, 2, 5, 8), x(2, 2, 5, 8), HSTUOptions{})),
		"Time is missing":            hstu(HSTUOptions{Position: x(9)}),
		"a vector of 2N − 1":         hstu(HSTUOptions{Position: x(8), Time: x(129), QueryTimes: times, KeyTimes: times}),
		"a vector of 129":            hstu(HSTUOptions{Position: x(9), Time: x(128), QueryTimes: times, KeyTimes: times}),
		"want 10 and 10 times":       hstu(HSTUOptions{Position: x(9), Time: x(129), QueryTimes: times, KeyTimes: r.node(make([]int64, 9), 9)}),
		"DenseBias has shape":        hstu(HSTUOptions{DenseBias: x(2, 2, 5, 5)}),
		"want [out, 8]":              errorOf(LinearFP8(r.device, q, x(8, 3), nil)),
		"bias has shape":             errorOf(LinearFP8(r.device, q, x(3, 8), x(8))),
		"want a tensor with element": errorOf(LinearFP8(r.device, gorgonia.NewScalar(r.graph, tensor.Float64), x(3, 8), nil)),
	} {
		kerneltest.Refused(t, err, cause)
	}
}

func TestBatchesAreCheckedAtEachRun(t *testing.T) {
	for cause, c := range map[string]struct {
		shape []int
		batch kernels.Batch
	}{
		"take no Offsets":            {[]int{1, 1, 4, 2}, kernels.Batch{Queries: slotsAt(0, 4)}},
		"past the 4 rows":            {[]int{1, 1, 4, 2}, kernels.Batch{Queries: kernels.Slots{Lengths: []int32{5}}}},
		"need Batch.Queries.Offsets": {[]int{4, 1, 2}, kernels.Batch{}},
		"fall from 3 to 2":           {[]int{4, 1, 2}, kernels.Batch{Queries: slotsAt(0, 3, 2)}},
		"reach 5":                    {[]int{4, 1, 2}, kernels.Batch{Queries: slotsAt(0, 5)}},
	} {
		r := hostRig(t)
		x := r.draw(c.shape...).Node
		testkit.Must(SDPA(r.device, x, x, x, SDPAOptions{Batch: &c.batch}))(t)
		if err := gorgonia.NewTapeMachine(r.graph).RunAll(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error that says %q", err, cause)
		}
	}
}
