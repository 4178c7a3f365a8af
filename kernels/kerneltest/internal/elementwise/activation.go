package elementwise

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type activateCase struct {
	rig.Shape
	function                kernels.Activation
	gate, dropout, residual bool
}

func (c activateCase) String() string {
	return [...]string{"identity,", "relu,", "silu,"}[c.function] + c.Shape.String() + rig.Flags("gate", c.gate, "dropout", c.dropout, "residual", c.residual)
}

func activateCases(l *rig.List, run func(activateCase, *rig.Rig)) {
	add := func(c activateCase, variants ...rig.Variant) { l.Add(c, func(r *rig.Rig) { run(c, r) }, variants...) }
	functions := []kernels.Activation{kernels.Identity, kernels.ReLU, kernels.SiLU}
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		add(activateCase{s, rig.Pick(l, functions...), l.Coin(), l.Coin(), l.Coin()}, variants...)
	})
	for _, function := range functions {
		for options := range 4 {
			add(activateCase{rig.Shape{Rows: rig.Whole(9), Cols: 75}, function, options&1 != 0, options&2 != 0, options != 1})
		}
	}
	add(activateCase{rig.Shape{Rows: rig.Whole(3), Cols: 11008}, kernels.SiLU, true, true, true})
}

func (c activateCase) input(r *rig.Rig, name string, wanted bool) (kernels.Tensor, reference.Matrix) {
	if !wanted {
		return kernels.Tensor{}, reference.Matrix{}
	}
	values := r.Normal(c.Rows.Live, c.Cols, 2)
	return r.Input(name, r.Float, c.Rows, values), values
}

func (c activateCase) setUp(r *rig.Rig) (args kernels.Activate, host reference.Activate) {
	args.Function, host.Function, args.Live = c.function, c.function, r.Live(c.Rows)
	args.X, host.X = c.input(r, "X", true)
	args.Gate, host.Gate = c.input(r, "Gate", c.gate)
	args.Residual, host.Residual = c.input(r, "Residual", c.residual)
	if c.dropout {
		args.Dropout, host.Dropout = r.Dropout(0.2, c.Rows)
	}
	return args, host
}

func (c activateCase) forward(r *rig.Rig) {
	args, host := c.setUp(r)
	args.Out = r.OutputOr("Out", false, args.X)
	r.Launch(func() error { return r.Device.Activate(args) })
	exact, plain := rig.Twice(r, host.Forward)
	r.Expect("Out", args.Out, c.Rows.Live, exact, r.Bound(rig.ValueFactor, exact, plain))
}

func (c activateCase) backward(r *rig.Rig) {
	forward, host := c.setUp(r)
	dOut, upstream := c.input(r, "DOut", true)
	args := kernels.ActivateBackward{Activate: forward, DOut: dOut, DX: r.OutputOr("DX", false, dOut)}
	if c.gate {
		args.DGate = r.OutputOr("DGate", false, dOut)
	}
	r.Launch(func() error { return r.Device.ActivateBackward(args) })
	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.NormGradients { return host.Backward(round, upstream) })
	r.Expect("DX", args.DX, c.Rows.Live, exact.DX, r.Bound(rig.GradientFactor, exact.DX, plain.DX))
	if c.gate {
		r.Expect("DGate", args.DGate, c.Rows.Live, exact.DGate, r.Bound(rig.GradientFactor, exact.DGate, plain.DGate))
	}
}
