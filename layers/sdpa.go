package layers

import (
	"cmp"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// SDPA is softmax attention, as [kernels.SDPA] defines it.
type SDPA struct {
	Heads      kernels.Heads // of the queries
	ValueHeads kernels.Heads // of the result; if zero, the same
	KeyHeads   int           // how many heads k and v have; 0 is Heads.Count
	Scale      float32       // 0 is 1 / √Heads.Size
	Dropout    Dropout       // of the probabilities
}

// SDPAInputs is what softmax attention knows of a batch besides q, k and v. All but Schedule are optional.
type SDPAInputs struct {
	Schedule *Schedule
	Keys     *graph.Value // I64 [1, rows of q]: the random keys of dropout
	Bias     Broadcast    // float; it gets a gradient if that is needed
	Visible  Broadcast    // Bool
	Cache    Cache        // given exactly when the schedule's capacity has one; its Times are not read
	// Remember, if given, is called with the new keys and values and no times, and returns the Cache.
	Remember func(b *graph.Builder, k, v, times *graph.Value) Cache
}

// Broadcast is a [kernels.Broadcast] in a graph.
type Broadcast struct {
	Values                    *graph.Value
	Learned                   *Param // a matrix in place of Values
	Sequences, Heads, Queries int
}

func (m Broadcast) args(f *graph.Frame) kernels.Broadcast {
	return kernels.Broadcast{Values: f.Tensor(m.Values), Sequences: m.Sequences, Heads: m.Heads, Queries: m.Queries}
}

// fits reports whether m is absent, or an array of this type over so many sequences and heads.
func (m Broadcast) fits(dtype kernels.DType, sequences, heads int) bool {
	if m.Values == nil {
		return m == Broadcast{}
	}
	return m.Values.Type == dtype && m.Values.Rows == m.Sequences*m.Heads*m.Queries &&
		(m.Sequences == 1 || m.Sequences == sequences) && (m.Heads == 1 || m.Heads == heads)
}

// softmaxAttention is one use of an SDPA in a graph.
type softmaxAttention struct {
	SDPA
	in                    SDPAInputs
	q, k, v, out, logSums *graph.Value
}

// Forward returns what each query reads from the keys that it sees.
func (s SDPA) Forward(b *graph.Builder, q, k, v *graph.Value, in SDPAInputs) *graph.Value {
	if in.Remember != nil {
		in.Cache = in.Remember(b, k, v, nil)
	}
	a := &softmaxAttention{SDPA: s, in: in, q: q, k: k, v: v}
	a.in.Bias.Values = cmp.Or(in.Bias.Values, in.Bias.Learned.in(b))
	a.out = b.New(q.WithCols(cmp.Or(s.ValueHeads, s.Heads).Cols()))
	if fault := a.fault(in); fault != "" {
		b.Failf("softmax attention over %v, %v and %v %s", q.Shape, k.Shape, v.Shape, fault)
		return a.out
	}
	a.logSums = b.Optional(graph.Shape{Type: kernels.F32, Rows: s.Heads.Count, Cols: q.Rows})
	b.Apply(graph.Op{
		Name: "softmax attention", In: a.reads(), Out: list{a.out, a.logSums}, Wrt: list{q, k, v, a.in.Bias.Values},
		Launch:   func(f *graph.Frame) error { return f.Device.SDPA(a.args(f)) },
		Backward: func(dOut list) list { return a.backward(b, dOut[0]) },
	})
	return a.out
}

// fault says what is wrong with the layer's use, as far as that is known before a launch.
func (a *softmaxAttention) fault(given SDPAInputs) string {
	if a.in.Schedule == nil {
		return "needs a schedule"
	}
	capacity, keyHeads := &a.in.Schedule.capacity, cmp.Or(a.KeyHeads, a.Heads.Count)
	switch {
	case keyHeads < 1 || a.Heads.Count%keyHeads != 0:
		return "needs a number of key heads that divides that of its heads"
	case a.q.Cols != a.Heads.Cols() || a.k.Cols != keyHeads*a.Heads.Stride || a.v.Cols != keyHeads*cmp.Or(a.ValueHeads, a.Heads).Stride:
		return "has heads of other widths"
	case a.q.Rows != capacity.Queries || a.k.Rows != capacity.Keys || a.v.Rows != a.k.Rows:
		return "has a schedule for other numbers of rows"
	case given.Bias.Values != nil && given.Bias.Learned != nil:
		return "takes a bias as a parameter or as an input, not both"
	case !a.in.Bias.fits(a.q.Type, capacity.Sequences, a.Heads.Count):
		return "needs a float bias of Sequences × Heads × Queries rows, for 1 or all sequences and heads"
	case !a.in.Visible.fits(kernels.Bool, capacity.Sequences, a.Heads.Count):
		return "needs a Bool mask of Sequences × Heads × Queries rows, for 1 or all sequences and heads"
	case (capacity.CacheRows > 0) != (a.in.Cache != Cache{}):
		return "takes a cache exactly when its schedule has one"
	}
	return ""
}

func (a *softmaxAttention) reads() list {
	in := &a.in
	return list{a.q, a.k, a.v, in.Schedule.words, in.Keys, in.Bias.Values, in.Visible.Values, in.Cache.K, in.Cache.V}
}

func (a *softmaxAttention) args(f *graph.Frame) kernels.SDPA {
	in := &a.in
	return kernels.SDPA{
		Q: f.Tensor(a.q), K: f.Tensor(a.k), V: f.Tensor(a.v), Out: f.Tensor(a.out), LogSums: f.Tensor(a.logSums),
		Heads: a.Heads, ValueHeads: a.ValueHeads, KeyHeads: a.KeyHeads, Scale: a.Scale,
		Schedule: in.Schedule.in(f),
		Bias:     in.Bias.args(f), Visible: in.Visible.args(f), Dropout: a.Dropout.args(f, in.Keys),
		Cache: kernels.Cache{K: f.Tensor(in.Cache.K), V: f.Tensor(in.Cache.V)},
	}
}

// backward returns the gradients of q, k, v and the bias.
func (a *softmaxAttention) backward(b *graph.Builder, dOut *graph.Value) list {
	if a.in.Cache != (Cache{}) {
		b.Failf("softmax attention with a cache has no backward pass")
	} else if !a.in.Schedule.capacity.Backward {
		b.Failf("softmax attention's backward pass needs a schedule with Capacity.Backward")
	}
	bias, dq, dk, dv := a.in.Bias, b.New(a.q.Shape), b.New(a.k.Shape), b.New(a.v.Shape)
	outs := list{dq, dk, dv}
	var dBias, zeros *graph.Value
	if bias.Learned != nil {
		dBias = b.Effect(bias.Values)
		outs = append(outs, dBias)
	} else if bias.Values != nil {
		sum := bias.Values.Shape
		sum.Type = kernels.F32
		dBias, zeros = b.Optional(sum), a.in.Schedule.zerosOf(b, sum.Cols)
		outs = append(outs, dBias)
	}
	b.Apply(graph.Op{Name: "softmax attention backward", In: append(a.reads(), a.out, a.logSums, dOut, zeros), Out: outs, Launch: func(f *graph.Frame) error {
		args := kernels.SDPABackward{
			SDPA: a.args(f), DOut: f.Tensor(dOut), DQ: f.Tensor(dq), DK: f.Tensor(dk), DV: f.Tensor(dv), DBias: f.Tensor(dBias),
		}
		if bias.Learned != nil {
			args.DBias = bias.Learned.grad
		} else if args.DBias.Present() {
			if err := repeatRow(f.Device, f.Tensor(zeros), args.DBias); err != nil {
				return err
			}
		}
		return f.Device.SDPABackward(args)
	}})
	if zeros != nil && dBias.Type != bias.Values.Type {
		return list{dq, dk, dv, convert(b, dBias, bias.Values.Shape)}
	}
	return list{dq, dk, dv, dBias}
}
