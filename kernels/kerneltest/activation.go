package kerneltest

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type activateCase struct {
	shape
	function                kernels.Activation
	gate, dropout, residual bool
}

func (c activateCase) String() string {
	return [...]string{"identity,", "relu,", "silu,"}[c.function] + c.shape.String() + flags("gate", c.gate, "dropout", c.dropout, "residual", c.residual)
}

func activateCases(l *list, run func(activateCase, *rig)) {
	add := func(c activateCase, variants ...variant) { l.add(c, func(r *rig) { run(c, r) }, variants...) }
	functions := []kernels.Activation{kernels.Identity, kernels.ReLU, kernels.SiLU}
	l.eachShape(func(s shape, variants ...variant) {
		add(activateCase{s, pick(l, functions...), l.coin(), l.coin(), l.coin()}, variants...)
	})
	for _, function := range functions {
		for options := range 4 {
			add(activateCase{shape{whole(9), 75}, function, options&1 != 0, options&2 != 0, options != 1})
		}
	}
	add(activateCase{shape{whole(3), 11008}, kernels.SiLU, true, true, true})
}

func (c activateCase) input(r *rig, name string, wanted bool) (kernels.Tensor, matrix) {
	if !wanted {
		return kernels.Tensor{}, matrix{}
	}
	values := r.normal(c.rows.live, c.cols, 2)
	return r.input(name, r.float, c.rows, values), values
}

func (c activateCase) setUp(r *rig) (args kernels.Activate, host reference.Activate) {
	args.Function, host.Function, args.Live = c.function, c.function, r.live(c.rows)
	args.X, host.X = c.input(r, "X", true)
	args.Gate, host.Gate = c.input(r, "Gate", c.gate)
	args.Residual, host.Residual = c.input(r, "Residual", c.residual)
	if c.dropout {
		args.Dropout, host.Dropout = r.dropout(0.2, c.rows)
	}
	return args, host
}

func (c activateCase) forward(r *rig) {
	args, host := c.setUp(r)
	args.Out = r.outputOr("Out", false, args.X)
	r.launch(func() error { return r.device.Activate(args) })
	exact, plain := twice(r, host.Forward)
	r.expect("Out", args.Out, c.rows.live, exact, r.bound(valueFactor, exact, plain))
}

func (c activateCase) backward(r *rig) {
	forward, host := c.setUp(r)
	dOut, upstream := c.input(r, "DOut", true)
	args := kernels.ActivateBackward{Activate: forward, DOut: dOut, DX: r.outputOr("DX", false, dOut)}
	if c.gate {
		args.DGate = r.outputOr("DGate", false, dOut)
	}
	r.launch(func() error { return r.device.ActivateBackward(args) })
	exact, plain := twice(r, func(round reference.Rounding) reference.NormGradients { return host.Backward(round, upstream) })
	r.expect("DX", args.DX, c.rows.live, exact.DX, r.bound(gradientFactor, exact.DX, plain.DX))
	if c.gate {
		r.expect("DGate", args.DGate, c.rows.live, exact.DGate, r.bound(gradientFactor, exact.DGate, plain.DGate))
	}
}
