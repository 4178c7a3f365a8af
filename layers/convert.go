package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

func convert(b *graph.Builder, x *graph.Value, to graph.Shape) *graph.Value {
	out := b.New(to)
	b.Apply(graph.Op{Name: "convert", In: list{x}, Out: list{out}, Launch: func(f *graph.Frame) error {
		return f.Device.Copy(kernels.Copy{From: f.Tensor(x), To: f.Tensor(out), Live: f.Live(x)})
	}})
	return out
}

// Widen returns x as F32, which a plan can give as an output.
func Widen(b *graph.Builder, x *graph.Value) *graph.Value {
	wide := x.Shape
	wide.Type = kernels.F32
	return convert(b, x, wide)
}
