package fold

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// biasCase is the gradients of a layer's weight and bias.
type biasCase struct {
	rows    rig.Extent
	out, in int
}

func biasCases(l *rig.List) {
	add := func(c biasCase, variants ...rig.Variant) {
		l.Add(fmt.Sprintf("R%v,%dx%d", c.rows, c.out, c.in), c.run, variants...)
	}
	add(biasCase{rig.Partial(350, 400), 301, 270}, rig.Padded, rig.View, rig.ReplayedOdd)
	for _, rows := range []rig.Extent{rig.Partial(0, 300), rig.Partial(1, 300), rig.Whole(700)} {
		add(biasCase{rows, 260, 512})
	}
	for range rig.RandomCases {
		add(biasCase{l.AnyExtent(400), 256 + l.UpTo(300), 256 + l.UpTo(500)}, rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
	}
}

func (c biasCase) run(r *rig.Rig) {
	a, b, live := r.Normal(c.rows.Live, c.out, 1), r.Normal(c.rows.Live, c.in, 1), r.Live(c.rows)
	weights, weightStart := r.Accumulator("C", c.out, c.in, 1)
	bias, biasStart := r.Accumulator("Sum", 1, c.out, 1)
	product := kernels.MatMul{Layout: kernels.TN, A: r.Input("A", r.Float, c.rows, a), B: r.Input("B", r.Float, c.rows, b), C: weights, Live: live}
	r.Launch(func() error {
		return r.Device.Chain(kernels.Chain{Links: []kernels.Link{{Op: product}, {Op: kernels.ColumnSum{X: product.A, Sum: bias, Live: live}}}})
	})
	dWeights, dBias := reference.Product(a.Transposed(), b.Transposed()), reference.ColumnSum(a)
	r.ExpectSum("C", weights, weightStart, dWeights, rig.F32Bound(dWeights))
	r.ExpectSum("Sum", bias, biasStart, dBias, rig.F32Bound(dBias))
}
