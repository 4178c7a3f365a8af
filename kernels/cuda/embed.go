package cuda

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

// lookup is Lookup in src/embedding/embed.cu.
type lookup struct {
	table, gradient matrix
	ids             driver.Pointer
	rows            int64
}

type embedParams struct {
	items, positions lookup
	tokens           matrix
	dropout          dropout
	extent           extent
	scale            float32
}

var (
	embedForwardKernel  = newKernel[embedParams]("embed", "embed_forward")
	embedBackwardKernel = newKernel[embedParams]("embed", "embed_backward")
)

// embedParams leaves it to its caller to align the tables, or to add their gradients.
func (o *operation) embedParams(args kernels.Embed, tokens kernels.Tensor) *embedParams {
	return &embedParams{
		items:     lookup{table: o.matrix(args.Items.Table), ids: o.address(args.Items.IDs), rows: int64(args.Items.Table.Rows)},
		positions: lookup{table: o.matrix(args.Positions.Table), ids: o.address(args.Positions.IDs), rows: int64(args.Positions.Table.Rows)},
		tokens:    o.matrix(tokens), dropout: o.dropout(args.Dropout), extent: o.extent(tokens, args.Live), scale: args.Scale,
	}
}

func (d *device) Embed(args kernels.Embed) error {
	return d.run(check.Embed(args, kernels.BF16), func(o *operation) {
		params := o.embedParams(args, o.output(args.Out))
		params.items.table = o.matrix(o.input(args.Items.Table))
		params.positions.table = o.matrix(o.input(args.Positions.Table))
		embedForwardKernel.launch(o, vectorGrid(args.Out), params)
	})
}

func (d *device) EmbedBackward(args kernels.EmbedBackward) error {
	return d.run(check.EmbedBackward(args, kernels.BF16), func(o *operation) {
		params := o.embedParams(args.Embed, o.input(args.DOut))
		if o.deterministic {
			scatter := func(to lookup, weight float32, gradient kernels.Tensor) {
				o.scatter(&scatterParams{
					tokens: params.tokens, dropout: params.dropout, extent: params.extent, firstPicks: to.ids, picks: 1, weight: weight,
				}, gradient)
			}
			scatter(params.items, args.Scale, args.DItems)
			scatter(params.positions, 1, args.DPositions)
			return
		}
		params.items.gradient = o.matrix(o.update(args.DItems))
		params.positions.gradient = o.matrix(o.update(args.DPositions))
		embedBackwardKernel.launch(o, vectorGrid(args.DOut), params)
	})
}
