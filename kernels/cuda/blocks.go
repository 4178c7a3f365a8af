package cuda

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type activationParams struct {
	x, gate  matrix
	dropout  dropout
	extent   extent
	function int64
}

type activateParams struct {
	in            activationParams
	residual, out matrix
}

type activateBackwardParams struct {
	in              activationParams
	dOut, dX, dGate matrix
}

var (
	activateKernel         = newKernel[activateParams]("blocks", "activate")
	activateBackwardKernel = newKernel[activateBackwardParams]("blocks", "activate_backward")
)

func (o *operation) activationParams(args kernels.Activate) activationParams {
	return activationParams{
		o.matrix(o.input(args.X)), o.matrix(o.input(args.Gate)), o.dropout(args.Dropout), o.extent(args.X, args.Live), int64(args.Function),
	}
}

func (d *device) Activate(args kernels.Activate) error {
	return d.run(check.Activate(args, kernels.BF16), func(o *operation) {
		activateKernel.launch(o, vectorGrid(args.X), &activateParams{
			o.activationParams(args), o.matrix(o.input(args.Residual)), o.matrix(o.output(args.Out)),
		})
	})
}

func (d *device) ActivateBackward(args kernels.ActivateBackward) error {
	return d.run(check.ActivateBackward(args, kernels.BF16), func(o *operation) {
		activateBackwardKernel.launch(o, vectorGrid(args.X), &activateBackwardParams{
			o.activationParams(args.Activate), o.matrix(o.input(args.DOut)), o.matrix(o.output(args.DX)), o.matrix(o.output(args.DGate)),
		})
	})
}

type rotateParams struct {
	x, out               matrix
	extent               extent
	positions            driver.Pointer
	headSize, headStride int32
	log2Ratio, halfTurns float32
}

var rotateKernel = newKernel[rotateParams]("blocks", "rotate_pairs")

func (d *device) Rotate(args kernels.Rotate) error {
	return d.run(check.Rotate(args, kernels.BF16), func(o *operation) {
		halfTurns := float32(1 / math.Pi)
		if args.Inverse {
			halfTurns = -halfTurns
		}
		rotateKernel.launch(o, vectorGrid(args.X), &rotateParams{
			x: o.matrix(o.input(args.X)), out: o.matrix(o.output(args.Out)), extent: o.extent(args.X, args.Live),
			positions: o.address(args.Positions), headSize: int32(args.Heads.Size), headStride: int32(args.Heads.Stride),
			log2Ratio: float32(-math.Log2(float64(args.Base)) / float64(args.Heads.Size)), halfTurns: halfTurns,
		})
	})
}

type taskLossParams struct {
	outputs, dOutputs     matrix
	offsets, labels, loss driver.Pointer
	regressions           uint64
	extent                extent
}

var taskLossKernel = newKernel[taskLossParams]("task_loss", "task_loss")

func (d *device) TaskLoss(args kernels.TaskLoss) error {
	return d.run(check.TaskLoss(args, kernels.BF16), func(o *operation) {
		taskLossKernel.launch(o, driver.Grid{Blocks: 1, Threads: maxTeam}, &taskLossParams{
			outputs: o.matrix(args.Outputs), dOutputs: o.matrix(args.DOutputs), offsets: o.address(args.Offsets), labels: o.address(args.Labels),
			loss: o.address(args.Loss), regressions: args.Regressions, extent: o.extent(args.Outputs, args.Live),
		})
	})
}
