package cpu

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

// TaskLoss runs on one thread: it has a few values for each row, where the blocks have thousands of products.
func (d *device) TaskLoss(args kernels.TaskLoss) error {
	b := d.bind("TaskLoss", check.TaskLoss(args, kernels.F32))
	outputs, offsets, labels, live := b.matrix(args.Outputs), b.floats(args.Offsets), b.floats(args.Labels), b.live(args.Live)
	loss, dOutputs, regressions := b.floats(args.Loss), b.matrix(args.DOutputs), args.Regressions
	return b.launch(func() error {
		rows := live.of(outputs.rows)
		sum, share := 0.0, 1/float64(max(rows, 1))
		for i := range rows {
			for task, output := range outputs.row(i) {
				z, y, slope := float64(output+offsets[(i*outputs.cols+task)%len(offsets)]), float64(labels[i*outputs.cols+task]), 0.0
				switch {
				case math.IsNaN(y):
				case regressions>>task&1 != 0:
					sum, slope = sum+(z-y)*(z-y)/2, z-y
				default:
					sum, slope = sum+max(z, 0)+math.Log1p(math.Exp(-math.Abs(z)))-y*z, 1/(1+math.Exp(-z))-y
				}
				dOutputs.row(i)[task] = float32(slope * share)
			}
		}
		loss[0] = float32(sum * share)
		return nil
	})
}
