package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Readout returns x·weightᵀ in F32, so that near scores stay apart. Its gradient is taken as a float.
func Readout(b *graph.Builder, x *graph.Value, weight *Param) *graph.Value {
	multiply := floatProducts{x, weight.in(b), weight}
	if x.Cols != multiply.weight.Cols {
		b.Failf("%s, of %v, does not take %v", weight.Name, multiply.weight.Shape, x.Shape)
	}
	out := b.New(graph.Shape{Type: kernels.F32, Rows: x.Rows, Cols: multiply.weight.Rows, Live: x.Live})
	op := multiply.forward(out, func(*graph.Frame) kernels.Epilogue { return kernels.Epilogue{} })
	op.Name, op.Wrt = "readout", op.In
	op.Backward = func(dOut list) list {
		dx, dWeight := b.New(x.Shape), b.Effect(multiply.weight)
		multiply.backward(b, dOut[0], dx, dWeight)
		return list{dx, dWeight}
	}
	b.Apply(op)
	return out
}

// TaskLoss is the loss that [kernels.TaskLoss] defines, of a [Readout]. It must be the value that the graph is differentiated from.
type TaskLoss struct {
	Offsets, Labels *graph.Value
	Regressions     uint64
}

// Forward returns the loss, F32 [1, 1].
func (l TaskLoss) Forward(b *graph.Builder, outputs *graph.Value) *graph.Value {
	if l.Offsets.Cols != outputs.Cols && l.Offsets.Cols != l.Labels.Cols || l.Labels.Cols != outputs.Rows*outputs.Cols {
		b.Failf("outputs %v, offsets %v and labels %v do not agree", outputs.Shape, l.Offsets.Shape, l.Labels.Shape)
	}
	gradient := outputs.Shape
	gradient.Type = b.Float()
	loss, dOutputs := b.New(graph.Shape{Type: kernels.F32, Rows: 1, Cols: 1}), b.New(gradient)
	b.Apply(graph.Op{
		Name: "task loss", In: list{outputs, l.Offsets, l.Labels}, Out: list{loss, dOutputs}, Wrt: list{outputs},
		Launch: func(f *graph.Frame) error {
			return f.Device.TaskLoss(kernels.TaskLoss{
				Outputs: f.Tensor(outputs), Offsets: f.Tensor(l.Offsets), Labels: f.Tensor(l.Labels), Regressions: l.Regressions,
				Live: f.Live(outputs), Loss: f.Tensor(loss), DOutputs: f.Tensor(dOutputs),
			})
		},
		Backward: func(list) list { return list{dOutputs} },
	})
	return loss
}
