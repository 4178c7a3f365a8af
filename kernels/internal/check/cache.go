package check

import "github.com/transducer/transducer/kernels"

// WriteCache checks the arguments of a copy into a cache.
func WriteCache(args kernels.WriteCache, float kernels.DType) error {
	c := checker{op: "WriteCache", float: float}
	c.input("K", args.K, float, anySize, anySize)
	c.input("V", args.V, float, args.K.Rows, anySize)
	c.input("Rows", args.Rows, kernels.I32, 1, args.K.Rows)
	c.output("Cache.K", args.Cache.K, float, anySize, args.K.Cols)
	c.output("Cache.V", args.Cache.V, float, args.Cache.K.Rows, args.V.Cols)
	if given(args.Times) || given(args.Cache.Times) {
		c.input("Times", args.Times, kernels.I64, 1, args.K.Rows)
		c.output("Cache.Times", args.Cache.Times, kernels.I64, 1, args.Cache.K.Rows)
	}
	c.live(args.Live)
	return c.err
}
