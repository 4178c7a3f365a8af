package embedding

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type embedCase struct {
	rig.Shape
	items                     int
	positions, dropout, stray bool
}

func (c embedCase) String() string {
	return fmt.Sprintf("%v,V%d%s", c.Shape, c.items, rig.Flags("positions", c.positions, "dropout", c.dropout, "strayIDs", c.stray))
}

func embedCases(l *rig.List, run func(embedCase, *rig.Rig)) {
	add := func(c embedCase, variants ...rig.Variant) { l.Add(c, func(r *rig.Rig) { run(c, r) }, variants...) }
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		add(embedCase{s, 23, l.Coin(), l.Coin(), l.Coin()}, variants...)
	})
	for options := range 8 {
		add(embedCase{rig.Shape{Rows: rig.Whole(100), Cols: 50}, 1000, options&1 != 0, options&2 != 0, options&4 != 0})
	}
	add(embedCase{Shape: rig.Shape{Rows: rig.Whole(3000), Cols: 64}, items: 1})
}

func (c embedCase) setUp(r *rig.Rig) (kernels.Embed, reference.Embed) {
	lookup := func(name string, tableRows int) (kernels.Lookup, reference.Lookup) {
		host := reference.Lookup{Table: r.Normal(tableRows, c.Cols, 1), IDs: r.IDs(c.Rows.Live, tableRows, c.stray)}
		return kernels.Lookup{
			Table: r.Constant(name+".Table", r.Float, host.Table),
			IDs:   rig.Integers(r, name+".IDs", kernels.I32, c.Rows.Capacity, host.IDs),
		}, host
	}
	args := kernels.Embed{Scale: 1.7, Live: r.Live(c.Rows)}
	host := reference.Embed{Scale: float64(args.Scale)}
	args.Items, host.Items = lookup("Items", c.items)
	if c.positions {
		args.Positions, host.Positions = lookup("Positions", 11)
	}
	if c.dropout {
		args.Dropout, host.Dropout = r.Dropout(0.3, c.Rows)
	}
	return args, host
}

func (c embedCase) forward(r *rig.Rig) {
	args, host := c.setUp(r)
	args.Out = r.Output("Out", r.Float, c.Rows.Capacity, c.Cols)
	r.Launch(func() error { return r.Device.Embed(args) })
	exact, plain := rig.Twice(r, host.Forward)
	r.Expect("Out", args.Out, c.Rows.Live, exact, r.Bound(rig.ValueFactor, exact, plain))
}

func (c embedCase) backward(r *rig.Rig) {
	forward, host := c.setUp(r)
	dOut := r.Normal(c.Rows.Live, c.Cols, 1)
	args := kernels.EmbedBackward{Embed: forward, DOut: r.Input("DOut", r.Float, c.Rows, dOut)}
	var itemsStart, positionsStart reference.Matrix
	args.DItems, itemsStart = r.Accumulator("DItems", c.items, c.Cols, 1)
	if c.positions {
		args.DPositions, positionsStart = r.Accumulator("DPositions", host.Positions.Table.Rows, c.Cols, 1)
	}
	r.Launch(func() error { return r.Device.EmbedBackward(args) })
	dItems, dPositions := host.Backward(dOut)
	r.ExpectSum("DItems", args.DItems, itemsStart, dItems, rig.F32Bound(dItems))
	if c.positions {
		r.ExpectSum("DPositions", args.DPositions, positionsStart, dPositions, rig.F32Bound(dPositions))
	}
}
