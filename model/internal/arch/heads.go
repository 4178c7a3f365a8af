package arch

import (
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// Head turns the rows of the last block into a network's output. The kind of
// head says what a model can do: it is an [Embedder] or a [Predictor].
type Head interface {
	Forward(b *graph.Builder, h *graph.Value) *graph.Value
}

// Embedder is a head whose rows are unit vectors, to be compared with those of items.
type Embedder interface {
	Head
	Dim() int
}

// Predictor is a head whose rows hold an F32 output for each task.
type Predictor interface {
	Head
	Tasks() int
}

type unitHead struct {
	norm *layers.AffineNorm // nil unless the last block leaves its rows unnormalised
	dim  int
}

func (u unitHead) Dim() int { return u.dim }

func (u unitHead) Forward(b *graph.Builder, h *graph.Value) *graph.Value {
	if u.norm != nil {
		h = u.norm.Forward(b, h, nil).Value
	}
	return UnitNorm.Forward(b, h, nil, nil).Value
}

type taskHead struct {
	norm    *layers.AffineNorm
	hidden  *layers.Linear
	readout *layers.Param
}

func (t taskHead) Tasks() int { return t.readout.Shape()[0] }

func (t taskHead) Forward(b *graph.Builder, h *graph.Value) *graph.Value {
	return layers.Readout(b, t.hidden.Forward(b, t.norm.Forward(b, h, nil), nil), t.readout)
}
