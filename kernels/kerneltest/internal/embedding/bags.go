package embedding

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type bagsCase struct {
	rig.Shape
	features, longest      int // the table's rows, and the most in a bag
	listed, dropout, stray bool
}

func (c bagsCase) String() string {
	return fmt.Sprintf("%v,F%d,bag%d%s", c.Shape, c.features, c.longest, rig.Flags("listed", c.listed, "dropout", c.dropout, "strayIDs", c.stray))
}

func bagsCases(l *rig.List, run func(bagsCase, *rig.Rig)) {
	add := func(c bagsCase, variants ...rig.Variant) { l.Add(c, func(r *rig.Rig) { run(c, r) }, variants...) }
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		add(bagsCase{s, 23, 6, l.Coin(), l.Coin(), l.Coin()}, variants...)
	})
	for options := range 8 {
		add(bagsCase{rig.Shape{Rows: rig.Whole(100), Cols: 50}, 1000, 70, options&1 != 0, options&2 != 0, options&4 != 0})
	}
	add(bagsCase{Shape: rig.Shape{Rows: rig.Whole(3000), Cols: 64}, features: 1, longest: 2})
	add(bagsCase{Shape: rig.Shape{Rows: rig.Whole(9), Cols: 16}, features: 5, dropout: true})
}

func (c bagsCase) setUp(r *rig.Rig) (kernels.EmbedBags, reference.EmbedBags) {
	host := reference.EmbedBags{Own: r.Normal(c.Rows.Live, c.Cols, 1), Table: r.Normal(c.features, c.Cols, 1), Offsets: []int{0}}
	items := max(c.Rows.Live-1, 2) // so that the last row has no bag
	for range items {
		host.Features = append(host.Features, r.IDs(r.Random.IntN(c.longest+1), c.features, c.stray)...)
		host.Offsets = append(host.Offsets, len(host.Features))
	}
	if c.stray {
		host.Offsets[0], host.Offsets[items] = -1, len(host.Features)+1
	}
	weights := r.Normal(1, len(host.Features), 0.5)
	host.Weights = weights.Data
	args := kernels.EmbedBags{
		Own: r.Input("Own", r.Float, c.Rows, host.Own), Table: r.Constant("Table", r.Float, host.Table), Live: r.Live(c.Rows),
		Bags: kernels.Bags{
			Offsets:  rig.Integers(r, "Offsets", kernels.I32, len(host.Offsets), host.Offsets),
			Features: rig.Integers(r, "Features", kernels.I32, len(host.Features), host.Features),
			Weights:  r.Constant("Weights", kernels.F32, weights),
		},
	}
	if c.listed {
		host.Items = r.IDs(c.Rows.Live, items, c.stray)
		args.Items = rig.Integers(r, "Items", kernels.I32, c.Rows.Capacity, host.Items)
	}
	for row := len(host.Items); row < c.Rows.Live; row++ {
		host.Items = append(host.Items, row)
	}
	if c.dropout {
		host.OwnDropout, host.FeatureDropout, host.Key = 0.5, 0.2, int64(r.Random.Uint64())
		args.OwnDropout, args.FeatureDropout, args.Key = host.OwnDropout, host.FeatureDropout, rig.Integers(r, "Key", kernels.I64, 1, []int64{host.Key})
	}
	return args, host
}

func (c bagsCase) forward(r *rig.Rig) {
	args, host := c.setUp(r)
	args.Out = r.Output("Out", r.Float, c.Rows.Capacity, c.Cols)
	r.Launch(func() error { return r.Device.EmbedBags(args) })
	exact, plain := rig.Twice(r, host.Forward)
	r.Expect("Out", args.Out, c.Rows.Live, exact, r.Bound(rig.ValueFactor, exact, plain))
}

func (c bagsCase) backward(r *rig.Rig) {
	forward, host := c.setUp(r)
	dOut, ownStart := r.Normal(c.Rows.Live, c.Cols, 1), r.Normal(c.Rows.Live, c.Cols, 1)
	args := kernels.EmbedBagsBackward{EmbedBags: forward, DOut: r.Input("DOut", kernels.F32, c.Rows, dOut), DOwn: r.Changed("DOwn", c.Rows, ownStart)}
	var tableStart reference.Matrix
	args.DTable, tableStart = r.Accumulator("DTable", c.features, c.Cols, 1)
	r.Launch(func() error { return r.Device.EmbedBagsBackward(args) })
	dOwn, dTable := host.Backward(dOut)
	r.Expect("DOwn", args.DOwn, c.Rows.Live, reference.Add(reference.Exact, ownStart, dOwn), rig.F32Bound(dOwn))
	r.ExpectSum("DTable", args.DTable, tableStart, dTable, rig.F32Bound(dTable))
}

func invalidBags(r *rig.Rig) {
	embed := kernels.EmbedBags{
		Own: r.Floats(4, 16), Items: r.Int32s(4), Table: r.Floats(9, 16), Live: r.Int32s(1), OwnDropout: 0.5, Key: r.ZeroKeys(1).Keys,
		Bags: kernels.Bags{Offsets: r.Int32s(6), Features: r.Int32s(7), Weights: r.F32s(1, 7)},
	}
	backward := kernels.EmbedBagsBackward{EmbedBags: embed, DOut: r.F32s(4, 16), DOwn: r.F32s(4, 16), DTable: r.F32s(9, 16)}
	embed.Out = r.Floats(4, 16)
	rig.Refusals(r, r.Device.EmbedBags, embed, map[string]func(*kernels.EmbedBags){
		"tables of two widths":  func(args *kernels.EmbedBags) { args.Table.Cols-- },
		"no offsets":            func(args *kernels.EmbedBags) { args.Bags.Offsets.Cols = 0 },
		"a weight too few":      func(args *kernels.EmbedBags) { args.Bags.Weights.Cols-- },
		"dropout without a key": func(args *kernels.EmbedBags) { args.Key = kernels.Tensor{} },
		"dropping all":          func(args *kernels.EmbedBags) { args.FeatureDropout = 1 },
	})
	rig.Refusals(r, r.Device.EmbedBagsBackward, backward, map[string]func(*kernels.EmbedBagsBackward){
		"a gradient in place": func(args *kernels.EmbedBagsBackward) { args.DOwn = args.DOut },
		"a row too few":       func(args *kernels.EmbedBagsBackward) { args.DTable.Rows-- },
	})
}
