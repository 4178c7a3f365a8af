package cpu

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

func (d *device) Rotate(args kernels.Rotate) error {
	b := d.bind("Rotate", check.Rotate(args, kernels.F32))
	x, out, positions, heads := b.matrix(args.X), b.matrix(args.Out), b.int32s(args.Positions), args.Heads
	if b.err != nil {
		return b.err
	}
	frequencies := make([]float64, heads.Size/2)
	for pair := range frequencies {
		frequencies[pair] = math.Pow(float64(args.Base), -float64(2*pair)/float64(heads.Size))
		if args.Inverse {
			frequencies[pair] *= -1
		}
	}
	return b.launchRows(args.Live, x.rows, x.cols*normCost, func(w *worker, i int) {
		s := w.scratch
		turns := take[float32](&s, 2*len(frequencies))
		for pair, frequency := range frequencies {
			sin, cos := math.Sincos(float64(positions[i]) * frequency)
			turns[2*pair], turns[2*pair+1] = float32(cos), float32(sin)
		}
		for first := 0; first < x.cols; first += heads.Stride {
			from, to := x.row(i)[first:][:heads.Size], out.row(i)[first:][:heads.Stride]
			for j := 1; j < len(turns); j += 2 {
				cos, sin := turns[j-1], turns[j]
				to[j-1], to[j] = from[j-1]*cos-from[j]*sin, from[j-1]*sin+from[j]*cos
			}
			copy(to[len(turns):], from[len(turns):])
			clear(to[heads.Size:])
		}
	})
}
