package cpu

import (
	"math"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// pieceLen cuts long rows, so that a flat buffer is shared among threads and sums in F32 stay short.
const pieceLen = 4096

func piecesOf(m matrix, rows int) int { return rows * number.CeilDiv(m.cols, pieceLen) }

// eachPiece calls visit with every piece of m's first rows, and its number.
func (d *device) eachPiece(m matrix, rows int, visit func(piece, row int, values []float32)) {
	perRow := piecesOf(m, 1)
	d.pool.spans(rows*perRow, min(m.cols, pieceLen), func(_ *worker, first, end int) {
		for piece := first; piece < end; piece++ {
			values := m.row(piece / perRow)[piece%perRow*pieceLen:]
			visit(piece, piece/perRow, values[:min(len(values), pieceLen)])
		}
	})
}

// rescale multiplies m's first rows by factor. A factor of 0 clears NaN too.
func (d *device) rescale(m matrix, rows int, factor float32) {
	if factor == 1 {
		return
	}
	d.eachPiece(m, rows, func(_, _ int, values []float32) {
		if factor == 0 {
			clear(values)
		} else {
			vec.Scale(values, values, factor)
		}
	})
}

func (b *binding) launchRescale(x, live kernels.Tensor, factor float32) error {
	m, count := b.matrix(x), b.live(live)
	return b.launch(func() error {
		b.device.rescale(m, count.of(m.rows), factor)
		return nil
	})
}

func (d *device) Zero(args kernels.Zero) error {
	b := d.bind("Zero", check.Zero(args, kernels.F32))
	return b.launchRescale(args.X, args.Live, 0)
}

func (d *device) Scale(args kernels.Scale) error {
	b := d.bind("Scale", check.Scale(args, kernels.F32))
	return b.launchRescale(args.X, args.Live, args.Factor)
}

func (d *device) ClipGradients(args kernels.ClipGradients) error {
	b := d.bind("ClipGradients", check.ClipGradients(args, kernels.F32))
	dense, sparse, norm, finite := b.matrix(args.Dense), b.sparseRows(args.Sparse), b.floats(args.Norm), b.int32s(args.Finite)
	return b.launch(func() error {
		densePieces := piecesOf(dense, 1)
		squares, err := reserve(d, &d.work.floats, densePieces+piecesOf(sparse.values, sparse.count()))
		if err != nil {
			return err
		}
		clear(squares)
		d.eachPiece(dense, 1, func(piece, _ int, values []float32) { squares[piece] = vec.Dot(values, values) })
		d.eachPiece(sparse.values, sparse.count(), func(piece, row int, values []float32) {
			if sparse.ids[row] >= sparse.least {
				squares[densePieces+piece] = vec.Dot(values, values)
			}
		})
		var total float64
		for _, square := range squares {
			total += float64(square)
		}
		factor := float32(1)
		norm[0], finite[0] = float32(math.Sqrt(total)), 1
		if !(total <= math.MaxFloat32) {
			norm[0], finite[0], factor = float32(math.Inf(1)), 0, 0
		} else if args.MaxNorm > 0 && norm[0] > args.MaxNorm {
			factor = args.MaxNorm / norm[0]
		}
		d.rescale(dense, 1, factor)
		d.rescale(sparse.values, sparse.count(), factor)
		return nil
	})
}

func (d *device) AdamW(args kernels.AdamW) error {
	b := d.bind("AdamW", check.AdamW(args, kernels.F32))
	weights, grads, mean, variance := b.floats(args.Weights), b.floats(args.Grads), b.floats(args.Mean), b.floats(args.Variance)
	working, step, live := b.floats(args.Working), b.floats(args.Step), b.live(args.Live)
	return b.launch(func() error {
		if live.of(1) == 0 {
			return nil
		}
		// Both bias corrections are folded into the rate and eps.
		root := math.Sqrt(float64(step[2]))
		rate, eps := float32(float64(step[0])*root/float64(step[1])), float32(float64(args.Eps)*root)
		decay := 1 - step[0]*args.WeightDecay
		d.pool.spans(len(weights), 2*slowCost, func(_ *worker, first, end int) {
			vec.AdamW(weights[first:end], grads[first:], mean[first:], variance[first:], args.Beta1, args.Beta2, decay, rate, eps)
			if working != nil {
				copy(working[first:], weights[first:end])
			}
		})
		return nil
	})
}
