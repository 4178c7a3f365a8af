package check

import "github.com/transducer/transducer/kernels"

// HSTU checks the arguments of attention. What the schedule holds, and so its
// length, is left to the back end.
func HSTU(args kernels.HSTU, float kernels.DType) error {
	c := checker{op: "HSTU", float: float}
	out := c.hstu(&args)
	c.output("Out", args.Out, out, args.Q.Rows, args.V.Cols)
	return c.err
}

// HSTUBackward checks the arguments of attention's gradients.
func HSTUBackward(args kernels.HSTUBackward, float kernels.DType) error {
	c := checker{op: "HSTUBackward", float: float}
	c.differentiable(&args.Schedule, &args.Cache)
	out := c.hstu(&args.HSTU)
	c.input("DOut", args.DOut, out, args.Q.Rows, args.V.Cols)
	c.output("DQ", args.DQ, out, args.Q.Rows, args.Q.Cols)
	c.output("DK", args.DK, out, args.K.Rows, args.K.Cols)
	c.output("DV", args.DV, out, args.V.Rows, args.V.Cols)
	if args.Bias.Present() {
		c.output("DPosition", args.DPosition, kernels.F32, 1, args.Bias.Position.Cols)
		c.output("DTime", args.DTime, kernels.F32, 1, kernels.TimeBuckets)
	} else {
		c.absent("DPosition", args.DPosition, "without Bias")
		c.absent("DTime", args.DTime, "without Bias")
	}
	if dense := args.DenseBias.Values; !dense.Present() {
		c.absent("DDenseBias", args.DDenseBias, "without DenseBias")
	} else if given(args.DDenseBias) {
		c.output("DDenseBias", args.DDenseBias, kernels.F32, dense.Rows, dense.Cols)
	}
	return c.err
}

func (c *checker) differentiable(schedule *kernels.Schedule, cache *kernels.Cache) {
	if givenCache(cache) {
		c.fail("Cache", "must not be given: a cache has no gradients")
	}
	if !schedule.Capacity.Backward {
		c.fail("Schedule", "was planned without Capacity.Backward")
	}
}

// attentionFloat is the type of attention's outputs, given that of Q.
func (c *checker) attentionFloat(q kernels.DType) kernels.DType {
	if q != kernels.F16 {
		return c.float
	}
	if c.float != kernels.BF16 {
		c.fail("Q", "has type %v, which a device whose float is %v does not support", kernels.F16, c.float)
	}
	return kernels.F16
}

func (c *checker) scheduledRows(capacity *kernels.Capacity, q, k kernels.Tensor) {
	if q.Rows != capacity.Queries {
		c.fail("Q", "has %d rows, but the Schedule's Capacity.Queries is %d", q.Rows, capacity.Queries)
	}
	if k.Rows != capacity.Keys {
		c.fail("K", "has %d rows, but the Schedule's Capacity.Keys is %d", k.Rows, capacity.Keys)
	}
}

func (c *checker) schedule(schedule *kernels.Schedule) {
	c.capacity(&schedule.Capacity)
	c.input("Schedule.Words", schedule.Words, kernels.I32, 1, anySize)
}

// hstu checks attention's inputs, and returns the type of its outputs.
func (c *checker) hstu(args *kernels.HSTU) kernels.DType {
	out := c.attentionFloat(args.Q.Type)
	operands := out
	if args.Q.Type == kernels.E4M3 {
		operands = kernels.E4M3
	}
	c.schedule(&args.Schedule)
	c.input("Q", args.Q, operands, anySize, anySize)
	c.input("K", args.K, operands, anySize, args.Q.Cols)
	c.input("V", args.V, operands, args.K.Rows, anySize)
	c.scheduledRows(&args.Schedule.Capacity, args.Q, args.K)
	c.attentionHeads("Heads", args.Heads, "Q", args.Q.Cols)
	if args.ValueHeads == (kernels.Heads{}) {
		c.attentionHeads("Heads", args.Heads, "V", args.V.Cols)
	} else if c.attentionHeads("ValueHeads", args.ValueHeads, "V", args.V.Cols); args.ValueHeads.Count != args.Heads.Count {
		c.fail("ValueHeads.Count", "is %d, want the %d of Heads", args.ValueHeads.Count, args.Heads.Count)
	}
	c.finite("Alpha", args.Alpha)
	c.finite("Scale", args.Scale)
	c.relativeBias(&args.Bias, &args.Schedule.Capacity)
	c.denseBias(args, out)
	c.hstuCache(args)
	c.headScales(args)
	return out
}

func (c *checker) attentionHeads(field string, h kernels.Heads, tensor string, cols int) {
	switch {
	case h.Size > kernels.MaxHeadSize:
		c.fail(field, "has Size %d, past the limit of %d", h.Size, kernels.MaxHeadSize)
	case h.Count < 1 || h.Size < 1 || h.Stride < h.Size:
		c.fail(field, "is %+v: want Count ≥ 1 and 1 ≤ Size ≤ Stride", h)
	case max(h.Count, h.Stride) > cols || h.Cols() != cols:
		c.fail(field, "is %+v, but a row of %s has %d columns", h, tensor, cols)
	}
}

func (c *checker) relativeBias(bias *kernels.RelativeBias, capacity *kernels.Capacity) {
	if !given(bias.Position) && !given(bias.Time) && !given(bias.QueryTimes) && !given(bias.KeyTimes) {
		return
	}
	c.input("Bias.Position", bias.Position, kernels.F32, 1, anySize)
	if bias.Position.Cols%2 == 0 {
		c.fail("Bias.Position", "has %d columns, want an odd number, 2N − 1", bias.Position.Cols)
	}
	c.input("Bias.Time", bias.Time, kernels.F32, 1, kernels.TimeBuckets)
	c.input("Bias.QueryTimes", bias.QueryTimes, kernels.I64, 1, capacity.Queries)
	c.input("Bias.KeyTimes", bias.KeyTimes, kernels.I64, 1, capacity.Keys)
}

func (c *checker) denseBias(args *kernels.HSTU, dtype kernels.DType) {
	bias, capacity := &args.DenseBias, &args.Schedule.Capacity
	switch {
	case !given(bias.Values) && bias.Heads == 0:
	case !bias.Values.Present():
		c.fail("DenseBias.Values", "is missing")
	case bias.Heads != 1 && bias.Heads != args.Heads.Count:
		c.fail("DenseBias.Heads", "is %d, want 1 or the number of heads, %d", bias.Heads, args.Heads.Count)
	case capacity.Longest == 0:
		c.fail("DenseBias", "needs Capacity.Longest, which is 0")
	case capacity.Sequences*bias.Heads > maxDimension/capacity.Longest:
		c.fail("DenseBias", "needs %d × %d × %d rows, past the limit of 2³¹ − 1", capacity.Sequences, bias.Heads, capacity.Longest)
	default:
		c.input("DenseBias.Values", bias.Values, dtype, capacity.Sequences*bias.Heads*capacity.Longest, capacity.Longest)
	}
}

func givenCache(cache *kernels.Cache) bool {
	return given(cache.K) || given(cache.V) || given(cache.Times)
}

// cachedKeys checks the keys and values of a cache of so many rows, and reports whether there is one.
func (c *checker) cachedKeys(cache *kernels.Cache, rows int, k, v kernels.Tensor) bool {
	switch {
	case rows == 0 && !givenCache(cache):
		return false
	case k.Type == kernels.E4M3:
		c.fail("Cache", "is not supported with FP8 (%v) operands", kernels.E4M3)
	case rows == 0:
		c.fail("Cache", "must not be given: the Schedule's Capacity.CacheRows is 0")
	}
	c.input("Cache.K", cache.K, k.Type, rows, k.Cols)
	c.input("Cache.V", cache.V, v.Type, rows, v.Cols)
	return true
}

func (c *checker) hstuCache(args *kernels.HSTU) {
	cache, rows := &args.Cache, args.Schedule.Capacity.CacheRows
	if !c.cachedKeys(cache, rows, args.K, args.V) {
		return
	}
	if args.Bias.Present() {
		c.input("Cache.Times", cache.Times, kernels.I64, 1, rows)
	} else {
		c.absent("Cache.Times", cache.Times, "without Bias")
	}
}

func (c *checker) headScales(args *kernels.HSTU) {
	scales := &args.Scales
	if args.Q.Type != kernels.E4M3 {
		const condition = "unless Q, K and V are FP8"
		c.absent("Scales.Q", scales.Q, condition)
		c.absent("Scales.K", scales.K, condition)
		c.absent("Scales.V", scales.V, condition)
		return
	}
	c.input("Scales.Q", scales.Q, kernels.F32, args.Q.Rows, args.Heads.Count)
	c.input("Scales.K", scales.K, kernels.F32, args.K.Rows, args.Heads.Count)
	c.input("Scales.V", scales.V, kernels.F32, args.V.Rows, args.Heads.Count)
}

// QuantizeHeads checks the arguments of the conversion of an operand of attention to FP8.
func QuantizeHeads(args kernels.QuantizeHeads, float kernels.DType) error {
	c := checker{op: "QuantizeHeads", float: float}
	rows := args.X.Rows
	c.input("X", args.X, float, anySize, anySize)
	c.attentionHeads("Heads", args.Heads, "X", args.X.Cols)
	if given(args.Groups) {
		c.input("Groups", args.Groups, kernels.I32, 1, rows)
	}
	c.output("Codes", args.Codes, kernels.E4M3, rows, args.X.Cols)
	c.output("Scales", args.Scales, kernels.F32, rows, args.Heads.Count)
	c.live(args.Live)
	return c.err
}
