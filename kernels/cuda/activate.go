package cuda

import (
	"github.com/transducer/transducer/kernels"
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
