package cuda

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type crossEntropyParams struct {
	scores, dScores                          matrix
	offsets, targets, total, rowLosses, loss driver.Pointer
	extent                                   extent
	inverseTemperature                       float32
}

var (
	crossEntropyKernel      = newKernel[crossEntropyParams]("cross_entropy", "cross_entropy")
	crossEntropyTotalKernel = newKernel[crossEntropyParams]("cross_entropy", "cross_entropy_total")
)

func (d *device) CrossEntropy(args kernels.CrossEntropy) error {
	return d.run(check.CrossEntropy(args, kernels.BF16), func(o *operation) {
		params := &crossEntropyParams{
			scores: o.matrix(args.Scores), dScores: o.matrix(args.DScores),
			offsets: o.address(args.Offsets), targets: o.address(args.Targets), total: o.address(args.Total),
			rowLosses: o.address(o.scratch(kernels.F32, 1, args.Scores.Rows)), loss: o.address(args.Loss),
			extent: o.extent(args.Scores, args.Live), inverseTemperature: 1 / args.Temperature,
		}
		crossEntropyKernel.launch(o, driver.Grid{Blocks: args.Scores.Rows, Threads: maxTeam}, params)
		crossEntropyTotalKernel.launch(o, driver.Grid{Blocks: 1, Threads: maxTeam}, params)
	})
}
