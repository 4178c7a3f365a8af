package arch

import "github.com/transducer/transducer/layers"

func newSTUBlock(d Declarer) Block {
	stu := layers.NewSTU(d.prefix, layers.STUConfig{Dim: d.Dim, Heads: d.Heads, KeySize: d.HeadSize, Divisor: d.MaxLen, Dropout: d.DropoutFor(0)})
	if d.Architecture == Ranker { // which must learn a user's habits in the few epochs before it memorises the items
		stu.StartAsMean()
	}
	d.network.Params = append(d.network.Params, stu.Params()...)
	d.network.Linears = append(d.network.Linears, &stu.UVQK, &stu.Output)
	return stu
}
