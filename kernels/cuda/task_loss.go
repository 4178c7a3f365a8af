package cuda

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type taskLossParams struct {
	outputs, dOutputs       matrix
	offsets, labels, loss   driver.Pointer
	regressions, rowOffsets uint64
	extent                  extent
}

var taskLossKernel = newKernel[taskLossParams]("task_loss", "task_loss")

func (d *device) TaskLoss(args kernels.TaskLoss) error {
	return d.run(check.TaskLoss(args, kernels.BF16), func(o *operation) {
		rowOffsets := uint64(0)
		if args.Offsets.Cols > args.Outputs.Cols {
			rowOffsets = 1
		}
		taskLossKernel.launch(o, driver.Grid{Blocks: 1, Threads: maxTeam}, &taskLossParams{
			outputs: o.matrix(args.Outputs), dOutputs: o.matrix(args.DOutputs), offsets: o.address(args.Offsets), labels: o.address(args.Labels),
			loss: o.address(args.Loss), regressions: args.Regressions, rowOffsets: rowOffsets, extent: o.extent(args.Outputs, args.Live),
		})
	})
}
