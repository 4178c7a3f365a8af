package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Dropout acts only where a layer is given random keys.
type Dropout struct {
	Rate   float32
	Stream uint32 // unique among a model's uses of the keys
}

func (d Dropout) acts(keys *graph.Value) bool { return d.Rate > 0 && keys != nil }

func (d Dropout) args(f *graph.Frame, keys *graph.Value) kernels.Dropout {
	if !d.acts(keys) {
		return kernels.Dropout{}
	}
	return kernels.Dropout{Rate: d.Rate, Random: kernels.Random{Keys: f.Tensor(keys), Stream: d.Stream}}
}
