package arch

import "github.com/transducer/transducer/layers"

func newSTUBlock(d declarer) block {
	stu := layers.NewSTU(d.prefix, layers.STUConfig{Dim: d.Dim, Heads: d.Heads, KeySize: d.HeadSize, Divisor: d.MaxLen, Dropout: d.dropout(0)})
	d.network.Params = append(d.network.Params, stu.Params()...)
	d.network.Linears = append(d.network.Linears, &stu.UVQK, &stu.Output)
	return stu
}
