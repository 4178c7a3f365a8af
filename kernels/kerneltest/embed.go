package kerneltest

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type embedCase struct {
	shape
	items                     int
	positions, dropout, stray bool
}

func (c embedCase) String() string {
	return fmt.Sprintf("%v,V%d%s", c.shape, c.items, flags("positions", c.positions, "dropout", c.dropout, "strayIDs", c.stray))
}

func embedCases(l *list, run func(embedCase, *rig)) {
	add := func(c embedCase, variants ...variant) { l.add(c, func(r *rig) { run(c, r) }, variants...) }
	l.eachShape(func(s shape, variants ...variant) { add(embedCase{s, 23, l.coin(), l.coin(), l.coin()}, variants...) })
	for options := range 8 {
		add(embedCase{shape{whole(100), 50}, 1000, options&1 != 0, options&2 != 0, options&4 != 0})
	}
	add(embedCase{shape: shape{whole(3000), 64}, items: 1})
}

func (c embedCase) setUp(r *rig) (kernels.Embed, reference.Embed) {
	lookup := func(name string, tableRows int) (kernels.Lookup, reference.Lookup) {
		host := reference.Lookup{Table: r.normal(tableRows, c.cols, 1), IDs: r.ids(c.rows.live, tableRows, c.stray)}
		return kernels.Lookup{
			Table: r.constant(name+".Table", r.float, host.Table),
			IDs:   integers(r, name+".IDs", kernels.I32, c.rows.capacity, host.IDs),
		}, host
	}
	args := kernels.Embed{Scale: 1.7, Live: r.live(c.rows)}
	host := reference.Embed{Scale: float64(args.Scale)}
	args.Items, host.Items = lookup("Items", c.items)
	if c.positions {
		args.Positions, host.Positions = lookup("Positions", 11)
	}
	if c.dropout {
		args.Dropout, host.Dropout = r.dropout(0.3, c.rows)
	}
	return args, host
}

func (c embedCase) forward(r *rig) {
	args, host := c.setUp(r)
	args.Out = r.output("Out", r.float, c.rows.capacity, c.cols)
	r.launch(func() error { return r.device.Embed(args) })
	exact, plain := twice(r, host.Forward)
	r.expect("Out", args.Out, c.rows.live, exact, r.bound(valueFactor, exact, plain))
}

func (c embedCase) backward(r *rig) {
	forward, host := c.setUp(r)
	dOut := r.normal(c.rows.live, c.cols, 1)
	args := kernels.EmbedBackward{Embed: forward, DOut: r.input("DOut", r.float, c.rows, dOut)}
	var itemsStart, positionsStart matrix
	args.DItems, itemsStart = r.accumulator("DItems", c.items, c.cols, 1)
	if c.positions {
		args.DPositions, positionsStart = r.accumulator("DPositions", host.Positions.Table.Rows, c.cols, 1)
	}
	r.launch(func() error { return r.device.EmbedBackward(args) })
	dItems, dPositions := host.Backward(dOut)
	r.expectSum("DItems", args.DItems, itemsStart, dItems, f32Bound(dItems))
	if c.positions {
		r.expectSum("DPositions", args.DPositions, positionsStart, dPositions, f32Bound(dPositions))
	}
}
