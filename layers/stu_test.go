package layers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/weights"
)

// stuRig has the two layers of Meta's recorded STUStack, and their batch.
type stuRig struct {
	*hstuRig
	file             *weights.File
	layers           []*STU
	params           []*Param
	state            *Trainable
	offsets, targets []int32
}

var stuDim = Width(40)

func newSTURig(t *testing.T, device kernels.Device) *stuRig {
	r := &stuRig{file: testkit.Must(weights.Read("testdata/stu.safetensors"))(t)}
	r.hstuRig = &hstuRig{t: t, Builder: graph.NewBuilder(device.Info()), device: device, gradients: map[string]*graph.Value{}}
	for i := range 2 {
		layer := NewSTU(fmt.Sprintf("_stu_layers.%d._", i), STUConfig{Dim: stuDim.Size, Heads: 2, KeySize: 16, ValueSize: 12, Divisor: 80})
		r.layers, r.params = append(r.layers, layer), append(r.params, layer.Params()...)
	}
	r.state = testkit.Must(NewTrainable(device, r.params, TrainOptions{}))(t)
	for _, p := range r.params {
		testkit.Check(t, r.state.Set(p, r.recorded("", p)))
	}
	for name, list := range map[string]*[]int32{"offsets": &r.offsets, "num_targets": &r.targets} {
		for _, value := range testkit.Must(r.file.Tensors[name].Int64())(t) {
			*list = append(*list, int32(value))
		}
	}
	return r
}

func (r *stuRig) matrix(name string) reference.Matrix {
	values, shape := testkit.Must(r.file.Float32(name))(r.t), r.file.Tensors[name].Shape
	cols := shape[len(shape)-1]
	return reference.Generate(len(values)/cols, cols, func(row, col int) float64 { return float64(values[row*cols+col]) })
}

// recorded returns a parameter, or its gradient, in our orientation.
func (r *stuRig) recorded(prefix string, p *Param) []float32 {
	return narrowed(r.matrix(prefix + strings.NewReplacer("uvqk.bias", "uvqk_beta", ".weight", "_weight", ".bias", "_bias").Replace(p.Name)).Transposed())
}

func (r *stuRig) tokens(name string, capacity kernels.Capacity) Tokens {
	capacity.Sequences, capacity.Keys, capacity.Spans = len(r.targets), capacity.Queries, 2
	return Tokens{Sequences: Sequences{Schedule: NewSchedule(r.Builder, name, capacity, r.device.ScheduleLen(capacity))}}
}

func (r *stuRig) forward(x *graph.Value, tokens Tokens) *graph.Value {
	for _, layer := range r.layers {
		x = layer.Forward(r.Builder, x, tokens, nil)
	}
	return x
}

func (r *stuRig) batch(offsets, targets []int32) kernels.Batch {
	return kernels.Batch{Queries: kernels.Slots{Offsets: offsets}, Mask: kernels.Mask{Causal: true, Targets: targets}}
}

func (r *stuRig) expect(name string, got, want []float32) {
	r.t.Helper()
	ofLargest, relativeL2 := testkit.Errors(got, want)
	r.t.Logf("%s: off by %.1e of the largest, %.1e in L2", name, ofLargest, relativeL2)
	if !(relativeL2 <= 0.05) || r.Float() == kernels.F32 && !(ofLargest <= 1e-4) {
		r.t.Errorf("%s is out of bounds", name)
	}
}

func allRows(plan *graph.Plan, value *graph.Value) (values []float32) {
	for row := range value.Rows {
		values = append(values, graph.Row[float32](plan, value, row)...)
	}
	return values
}

func TestSTUMatchesMeta(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		r := newSTURig(t, device)
		x := r.matrix("x")
		tokens := r.tokens("schedule", kernels.Capacity{Queries: x.Rows, Backward: true})
		out := r.copied(r.forward(r.computed("x", r.tensor(x, stuDim, nil)), tokens), kernels.F32, func(list) list {
			return list{r.External("dOut", r.tensor(r.matrix("dout"), stuDim, nil))}
		})
		r.Output(out)
		r.Backward(out)
		plan := testkit.Must(r.Lower(graph.NewArena(device)))(t)
		testkit.Check(t, errors.Join(tokens.Schedule.Fill(device, plan, r.batch(r.offsets, r.targets)), plan.Start(), plan.Download()))

		r.expect("out", allRows(plan, out), narrowed(r.matrix("out")))
		r.expect("dx", allRows(plan, r.gradients["x"]), narrowed(r.matrix("dx")))
		for _, p := range r.params {
			r.expect(p.Name+"'s gradient", testkit.Must(r.state.Gradient(p))(t), r.recorded("grad.", p))
		}
		const forward = "affine norm, linear, hstu attention, affine norm, linear, "
		const backward = "weight gradient, linear backward, affine norm backward, hstu attention backward, " +
			"weight gradient, linear backward, bias gradient, affine norm backward, "
		if got, want := strings.Join(plan.Launches(), ", "), "copy, "+forward+forward+"copy, "+backward+backward+"copy"; got != want && device.Info().ChainWidth == 0 {
			t.Errorf("the launches are\n%s\nwant\n%s", got, want)
		}
	})
}

// The first half of each history is run alone and remembered, and the rest is run against the cache.
func TestSTUWithCacheMatchesMeta(t *testing.T) {
	const pageSize = 64
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		r := newSTURig(t, device)
		var early, late []int
		earlyOffsets, lateOffsets, pages := []int32{0}, []int32{0}, kernels.Pages{Offsets: []int32{0}}
		for i, targets := range r.targets {
			first, end := int(r.offsets[i]), int(r.offsets[i+1])
			cut := first + (end-first-int(targets))/2
			rows := reference.FirstRows(end)
			early, late = append(early, rows[first:cut]...), append(late, rows[cut:]...)
			earlyOffsets, lateOffsets = append(earlyOffsets, int32(len(early))), append(lateOffsets, int32(len(late)))
			pages.Offsets, pages.IDs, pages.Lengths = append(pages.Offsets, int32(i+1)), append(pages.IDs, int32(i)), append(pages.Lengths, int32(cut-first))
		}
		rowsOf := func(name string, rows []int) reference.Matrix {
			m := r.matrix(name)
			return reference.Generate(len(rows), m.Cols, func(row, col int) float64 { return m.At(rows[row], col) })
		}
		// Sequence i has page i.
		cacheRows := pageSize * len(r.targets)
		pageRows := slices.Repeat([]int32{-1}, cacheRows)
		for i, length := range pages.Lengths {
			for row := range length {
				pageRows[i*pageSize+int(row)] = earlyOffsets[i] + row
			}
		}
		paging := Selection{Rows: r.Input("page rows", kernels.I32, cacheRows)}

		var caches []Cache
		first := r.tokens("first", kernels.Capacity{Queries: len(early)})
		first.Remember = func(b *graph.Builder, k, v, _ *graph.Value) Cache {
			caches = append(caches, Cache{K: paging.Gather(b, k), V: paging.Gather(b, v)})
			return Cache{}
		}
		r.forward(r.External("early", r.tensor(rowsOf("x", early), stuDim, nil)), first)
		second := r.tokens("second", kernels.Capacity{Queries: len(late), Longest: 80, CacheRows: cacheRows, PageSize: pageSize, Pages: len(r.targets)})
		second.Remember = func(*graph.Builder, *graph.Value, *graph.Value, *graph.Value) (next Cache) {
			next, caches = caches[0], caches[1:]
			return next
		}
		out := r.copied(r.forward(r.External("late", r.tensor(rowsOf("x", late), stuDim, nil)), second), kernels.F32, nil)
		r.Output(out)

		plan, cached := testkit.Must(r.Lower(graph.NewArena(device)))(t), r.batch(lateOffsets, r.targets)
		cached.Pages = pages
		copy(graph.Fill[int32](plan, paging.Rows, cacheRows), pageRows)
		testkit.Check(t, errors.Join(
			first.Schedule.Fill(device, plan, r.batch(earlyOffsets, nil)), second.Schedule.Fill(device, plan, cached), plan.Start(), plan.Download(),
		))
		r.expect("out", allRows(plan, out), narrowed(rowsOf("out", late)))
	})
}
