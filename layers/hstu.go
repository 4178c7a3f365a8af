package layers

import (
	"cmp"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// HSTU is pointwise attention, as [kernels.HSTU] defines it.
type HSTU struct {
	Heads        kernels.Heads
	ValueHeads   kernels.Heads // if zero, the same
	Alpha, Scale float32
	// The tables of a [kernels.RelativeBias]: both or neither.
	PositionBias, TimeBias *Param
	// DenseBias is an optional matrix of the Values of a [kernels.DenseBias]. Its rows tell whether the heads share it.
	DenseBias *Param
	// FP8, if set, quantises q, k and v. Their gradients pass straight through the rounding.
	FP8 Grouping
}

// Sequences is what attention knows of a batch besides q, k and v.
type Sequences struct {
	Schedule             *Schedule
	QueryTimes, KeyTimes *graph.Value // I64 [1, rows]; layers with a relative bias need them
	// DenseBias is for a bias that is computed or given, in place of the layer's own. It gets a gradient if that is needed.
	DenseBias *graph.Value
	Cache     Cache // given exactly when the schedule's capacity has one
	// Remember, if given, is called by each attention layer in turn with its new keys and values,
	// and their times if it has a relative bias. It returns that layer's Cache.
	Remember func(b *graph.Builder, k, v, times *graph.Value) Cache
}

// Cache is one layer's [kernels.Cache]. Attention with a cache has no backward pass.
type Cache struct {
	K, V, Times *graph.Value
}

// attention is one use of an HSTU in a graph.
type attention struct {
	*HSTU
	in                    Sequences
	q, k, v               headed
	position, time, dense *graph.Value
}

// Forward returns what each query reads from the keys that the schedule's mask shows it.
func (h *HSTU) Forward(b *graph.Builder, q, k, v *graph.Value, in Sequences) *graph.Value {
	if in.Remember != nil {
		var times *graph.Value
		if h.TimeBias != nil {
			times = in.KeyTimes
		}
		in.Cache = in.Remember(b, k, v, times)
	}
	a := &attention{HSTU: h, in: in, position: h.PositionBias.in(b), time: h.TimeBias.in(b), dense: cmp.Or(in.DenseBias, h.DenseBias.in(b))}
	out := b.New(q.WithCols(v.Cols))
	if fault := a.fault(q, k, v); fault != "" {
		b.Failf("attention over %v, %v and %v %s", q.Shape, k.Shape, v.Shape, fault)
		return out
	}
	a.q = h.operand(b, q, h.Heads, in.Schedule, false)
	a.k = h.operand(b, k, h.Heads, in.Schedule, true)
	a.v = h.operand(b, v, cmp.Or(h.ValueHeads, h.Heads), in.Schedule, true)
	b.Apply(graph.Op{
		Name: "hstu attention", In: a.reads(), Out: list{out}, Wrt: list{q, k, v, a.position, a.time, a.dense},
		Width: out.Cols, MixesRows: true, Link: func(f *graph.Frame) kernels.Linkable { return a.args(f, out) },
		Backward: func(dOut list) list { return a.backward(b, dOut[0], b.New(q.Shape), b.New(k.Shape), b.New(v.Shape)) },
	})
	return out
}

// fault says what is wrong with the layer's use, as far as that is known before a launch.
func (a *attention) fault(q, k, v *graph.Value) string {
	if a.in.Schedule == nil {
		return "needs a schedule"
	}
	capacity, cache := &a.in.Schedule.capacity, a.in.Cache
	switch {
	case q.Cols != a.Heads.Cols() || k.Cols != q.Cols || v.Cols != cmp.Or(a.ValueHeads, a.Heads).Cols():
		return "has heads of other widths"
	case q.Rows != capacity.Queries || k.Rows != capacity.Keys || v.Rows != k.Rows:
		return "has a schedule for other numbers of rows"
	case (a.position == nil) != (a.time == nil):
		return "needs both bias tables or neither"
	case a.position != nil && (a.in.QueryTimes == nil || a.in.KeyTimes == nil):
		return "needs the times of queries and keys for its relative bias"
	case a.DenseBias != nil && a.in.DenseBias != nil:
		return "takes a dense bias as a parameter or as an input, not both"
	case a.dense != nil && a.denseHeads() == 0:
		return "needs a dense bias of [Sequences × Longest, Longest], or with as many rows for each head"
	case (capacity.CacheRows > 0) != (cache != Cache{}):
		return "takes a cache exactly when its schedule has one"
	case a.FP8 > ByTensor:
		return "has an unknown FP8 grouping"
	case a.FP8 != 0 && cache != Cache{}:
		return "does not support FP8 with a cache"
	}
	return ""
}

// denseHeads is the Heads of the dense bias, or 0 if its shape fits none.
func (a *attention) denseHeads() int {
	capacity := &a.in.Schedule.capacity
	for _, heads := range []int{1, a.Heads.Count} {
		if a.dense != nil && a.dense.Cols == capacity.Longest && a.dense.Rows == capacity.Sequences*heads*capacity.Longest {
			return heads
		}
	}
	return 0
}

func (a *attention) reads() list {
	in := &a.in
	return list{
		a.q.values, a.k.values, a.v.values, a.q.scales, a.k.scales, a.v.scales, a.position, a.time, a.dense,
		in.QueryTimes, in.KeyTimes, in.Schedule.words, in.Cache.K, in.Cache.V, in.Cache.Times,
	}
}

func (a *attention) args(f *graph.Frame, out *graph.Value) kernels.HSTU {
	in := &a.in
	args := kernels.HSTU{
		Q: f.Tensor(a.q.values), K: f.Tensor(a.k.values), V: f.Tensor(a.v.values), Out: f.Tensor(out),
		Heads: a.Heads, ValueHeads: a.ValueHeads, Alpha: a.Alpha, Scale: a.Scale,
		Schedule:  in.Schedule.in(f),
		DenseBias: kernels.DenseBias{Values: f.Tensor(a.dense), Heads: a.denseHeads()},
		Cache:     kernels.Cache{K: f.Tensor(in.Cache.K), V: f.Tensor(in.Cache.V), Times: f.Tensor(in.Cache.Times)},
		Scales:    kernels.HeadScales{Q: f.Tensor(a.q.scales), K: f.Tensor(a.k.scales), V: f.Tensor(a.v.scales)},
	}
	if a.position != nil {
		args.Bias = kernels.RelativeBias{
			QueryTimes: f.Tensor(in.QueryTimes), KeyTimes: f.Tensor(in.KeyTimes), Position: f.Tensor(a.position), Time: f.Tensor(a.time),
		}
	}
	return args
}

// backward returns the gradients of q, k, v, the two tables and the dense bias.
func (a *attention) backward(b *graph.Builder, dOut, dq, dk, dv *graph.Value) list {
	if a.in.Cache != (Cache{}) {
		b.Failf("attention with a cache has no backward pass")
	} else if !a.in.Schedule.capacity.Backward {
		b.Failf("attention's backward pass needs a schedule with Capacity.Backward")
	}
	var dPosition, dTime, dDense, zeros *graph.Value
	outs := list{dq, dk, dv}
	if a.position != nil {
		dPosition, dTime = b.Effect(a.position), b.Effect(a.time)
		outs = append(outs, dPosition, dTime)
	}
	if a.DenseBias != nil {
		dDense = b.Effect(a.dense)
		outs = append(outs, dDense)
	} else if a.dense != nil {
		sum := a.dense.Shape
		sum.Type = kernels.F32
		dDense, zeros = b.Optional(sum), a.in.Schedule.zeroRow(b)
		outs = append(outs, dDense)
	}
	b.Apply(graph.Op{Name: "hstu attention backward", In: append(a.reads(), dOut, zeros), Out: outs, Launch: func(f *graph.Frame) error {
		args := kernels.HSTUBackward{
			HSTU: a.args(f, nil), DOut: f.Tensor(dOut), DQ: f.Tensor(dq), DK: f.Tensor(dk), DV: f.Tensor(dv), DDenseBias: f.Tensor(dDense),
		}
		if a.position != nil {
			args.DPosition, args.DTime = a.PositionBias.grad, a.TimeBias.grad
		}
		if a.DenseBias != nil {
			args.DDenseBias = a.DenseBias.grad
		} else if args.DDenseBias.Present() {
			if err := repeatRow(f.Device, f.Tensor(zeros), args.DDenseBias); err != nil {
				return err
			}
		}
		return f.Device.HSTUBackward(args)
	}})
	if zeros != nil && dDense.Type != a.dense.Type {
		return list{dq, dk, dv, dPosition, dTime, convert(b, dDense, a.dense.Shape)}
	}
	return list{dq, dk, dv, dPosition, dTime, dDense}
}

// repeatRow copies one row to every row of a tensor, doubling what is done at each launch.
func repeatRow(device kernels.Device, row, to kernels.Tensor) error {
	err := device.Copy(kernels.Copy{From: row, To: to.SliceRows(0, 1)})
	for done := 1; done < to.Rows && err == nil; done *= 2 {
		count := min(done, to.Rows-done)
		err = device.Copy(kernels.Copy{From: to.SliceRows(0, count), To: to.SliceRows(done, count)})
	}
	return err
}
