package chain

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// sumCase is the weight gradients of layers of these outputs and inputs. Every second layer has a bias.
type sumCase struct {
	rows   rig.Extent
	layers [][2]int
}

func sumCases(l *rig.List) {
	add := func(c sumCase, variants ...rig.Variant) {
		l.Add(fmt.Sprintf("R%v,%dlayers,%dx%d", c.rows, len(c.layers), c.layers[0][0], c.layers[0][1]), c.run, variants...)
	}
	block := [][2]int{{50, 64}, {256, 50}}
	add(sumCase{rig.Partial(1100, 2048), block}, rig.EveryVariant...)
	add(sumCase{rig.Partial(900, 1024), [][2]int{{130, 128}, {70, 256}, {33, 301}}})
	add(sumCase{rig.Whole(70), slices.Repeat([][2]int{{9, 17}}, 50)})
	for _, rows := range rig.LiveExtents {
		add(sumCase{rows, block})
	}
	for range rig.RandomCases {
		c := sumCase{rows: l.AnyExtent(700)}
		for range l.UpTo(3) {
			c.layers = append(c.layers, [2]int{l.UpTo(200), l.UpTo(270)})
		}
		add(c, rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
	}
}

func (c sumCase) run(r *rig.Rig) {
	var args kernels.Chain
	var checks []func()
	live := r.Live(c.rows)
	sum := func(name string, want reference.Matrix) kernels.Tensor {
		t, start := r.Accumulator(name, want.Rows, want.Cols, 1)
		checks = append(checks, func() { r.ExpectSum(name, t, start, want, rig.F32Bound(want)) })
		return t
	}
	for i, layer := range c.layers {
		a, b := r.Normal(c.rows.Live, layer[0], 1), r.Normal(c.rows.Live, layer[1], 1)
		product := kernels.MatMul{
			Layout: kernels.TN, A: r.Input("A", r.Float, c.rows, a), B: r.Input("B", r.Float, c.rows, b),
			C: sum(fmt.Sprint("C of layer ", i), reference.Product(a.Transposed(), b.Transposed())), Live: live,
		}
		args.Links = append(args.Links, kernels.Link{Op: product})
		if i%2 == 0 {
			args.Links = append(args.Links, kernels.Link{Op: kernels.ColumnSum{X: product.A, Sum: sum(fmt.Sprint("Sum of layer ", i), reference.ColumnSum(a)), Live: live}})
		} else if i == 1 { // one that no product shares
			args.Links = append(args.Links, kernels.Link{Op: kernels.ColumnSum{X: product.B, Sum: sum("Sum of B", reference.ColumnSum(b)), Live: live}})
		}
	}
	r.Launch(func() error { return r.Device.Chain(args) })
	for _, check := range checks {
		check()
	}
}
