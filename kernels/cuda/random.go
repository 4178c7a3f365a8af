package cuda

import (
	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// random is Random in src/common/keyed.cuh.
type random struct {
	keys   driver.Pointer
	stream uint32
}

func (o *operation) random(r kernels.Random) random { return random{o.address(r.Keys), r.Stream} }

// dropout is Dropout in src/common/keyed.cuh.
type dropout struct {
	random        random
	threshold     uint32
	survivorScale float32
}

func (o *operation) dropout(d kernels.Dropout) dropout {
	if d.Rate == 0 {
		return dropout{}
	}
	return dropout{o.random(d.Random), keyed.Threshold(d.Rate), 1 / (1 - d.Rate)}
}
