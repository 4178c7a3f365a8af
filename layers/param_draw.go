package layers

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/kernels"
)

const (
	// mostDrawn values take one core a twentieth of a second. More are picked from a pool, which all cores or a device can do.
	mostDrawn = 1 << 22
	poolLen   = 1 << 14 // stays in the nearest cache
)

// Draw returns initial values. If there are more than 2²², they are picks from 16,384 draws.
func (p *Param) Draw(random *rand.Rand) []float32 {
	switch {
	case p.start != nil:
		return slices.Clone(p.start)
	case p.Len() <= mostDrawn:
		return p.init.draw(p.Len(), random)
	}
	const pickCost = 4 * time.Nanosecond
	pool, key := p.init.draw(poolLen, random), random.Int64()
	values, cols := spill.OnHeap[float32](p.Len()), logical(p.cols)
	spread.Ranges(logical(p.rows), time.Duration(len(values))*pickCost, func(first, end int) {
		for row := first; row < end; row++ {
			keyed.Pick(values[row*cols:][:cols], pool, key, row)
		}
	})
	return values
}

func (init Init) draw(count int, random *rand.Rand) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(init(random))
	}
	return values
}

// isPicked reports whether pickOn gives the values of Draw.
func (p *Param) isPicked() bool {
	return p.start == nil && p.Len() > mostDrawn && !isPadded(p.rows) && !isPadded(p.cols)
}

// pickOn fills the master weights from a pool, without a copy on the host.
func (p *Param) pickOn(device kernels.Device, random *rand.Rand) error {
	pool, memory := NewVector("pool", poolLen, nil), NewWeights(device)
	defer memory.Free()
	if err := memory.Load(pool, p.init.draw(poolLen, random)); err != nil {
		return err
	}
	return device.DrawRows(kernels.DrawRows{Pool: pool.value, Key: random.Int64(), Table: p.master})
}
