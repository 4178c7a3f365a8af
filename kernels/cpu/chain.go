package cpu

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

func (d *device) Chain(args kernels.Chain) error {
	if err := check.Chain(args, kernels.F32); err != nil {
		return err
	}
	return kernels.RunApart(d, args.Links...)
}
