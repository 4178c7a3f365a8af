package cpu

import (
	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

type dropout struct {
	keys              []int64 // nil when nothing is dropped
	stream, threshold uint32
	scale             float32
}

func (b *binding) dropout(args kernels.Dropout) dropout {
	keys := b.int64s(args.Keys)
	if args.Rate == 0 {
		return dropout{}
	}
	return dropout{keys, args.Stream, keyed.Threshold(args.Rate), 1 / (1 - args.Rate)}
}

// apply returns a row after dropout: in dst, or values itself if there is none.
func (d *dropout) apply(dst, values []float32, row int) []float32 {
	if d.keys == nil {
		return values
	}
	vec.Dropout(dst, values, keyed.Row(d.keys[row], d.stream), d.threshold, d.scale)
	return dst
}

func (d *device) SampleNegatives(args kernels.SampleNegatives) error {
	const drawCost = 8
	b := d.bind("SampleNegatives", check.SampleNegatives(args, kernels.F32))
	keys, out := b.int64s(args.Random.Keys), viewOf[int32](&b, args.Out)
	stream, first, count := args.Random.Stream, args.First, args.Count
	return b.launchRows(args.Live, out.rows, out.cols*drawCost, func(_ *worker, i int) {
		row, ids := keyed.Row(keys[i], stream), out.row(i)
		for j := range ids {
			ids[j] = int32(first + keyed.Below(keyed.Draw(row, j), count))
		}
	})
}
