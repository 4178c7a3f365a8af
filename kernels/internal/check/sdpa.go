package check

import "github.com/transducer/transducer/kernels"

// SDPA checks the arguments of softmax attention. What the schedule holds, and so
// its length, is left to the back end.
func SDPA(args kernels.SDPA, float kernels.DType) error {
	c := checker{op: "SDPA", float: float}
	dtype, outCols := c.sdpa(&args)
	c.output("Out", args.Out, dtype, args.Q.Rows, outCols)
	if given(args.LogSums) {
		c.output("LogSums", args.LogSums, kernels.F32, args.Heads.Count, args.Q.Rows)
	}
	return c.err
}

// SDPABackward checks the arguments of softmax attention's gradients.
func SDPABackward(args kernels.SDPABackward, float kernels.DType) error {
	c := checker{op: "SDPABackward", float: float}
	c.differentiable(&args.Schedule, &args.Cache)
	dtype, outCols := c.sdpa(&args.SDPA)
	c.input("Out", args.Out, dtype, args.Q.Rows, outCols)
	c.input("LogSums", args.LogSums, kernels.F32, args.Heads.Count, args.Q.Rows)
	c.input("DOut", args.DOut, dtype, args.Q.Rows, outCols)
	c.output("DQ", args.DQ, dtype, args.Q.Rows, args.Q.Cols)
	c.output("DK", args.DK, dtype, args.K.Rows, args.K.Cols)
	c.output("DV", args.DV, dtype, args.V.Rows, args.V.Cols)
	if bias := args.Bias.Values; !bias.Present() {
		c.absent("DBias", args.DBias, "without Bias")
	} else if given(args.DBias) {
		c.output("DBias", args.DBias, kernels.F32, bias.Rows, bias.Cols)
	}
	return c.err
}

// sdpa checks the inputs of the forward pass, and returns the type and width of its output.
func (c *checker) sdpa(args *kernels.SDPA) (dtype kernels.DType, outCols int) {
	dtype, capacity := c.attentionFloat(args.Q.Type), &args.Schedule.Capacity
	c.schedule(&args.Schedule)
	c.input("Q", args.Q, dtype, anySize, anySize)
	c.input("K", args.K, dtype, anySize, anySize)
	c.input("V", args.V, dtype, args.K.Rows, anySize)
	c.scheduledRows(capacity, args.Q, args.K)
	c.attentionHeads("Heads", args.Heads, "Q", args.Q.Cols)
	values := args.Heads
	if args.ValueHeads != (kernels.Heads{}) {
		values = args.ValueHeads
		if c.attentionHeads("ValueHeads", values, "Out", values.Cols()); values.Count != args.Heads.Count {
			c.fail("ValueHeads.Count", "is %d, want the %d of Heads", values.Count, args.Heads.Count)
		}
	}
	keyHeads := args.KeyHeads
	if keyHeads == 0 {
		keyHeads = args.Heads.Count
	} else if keyHeads < 0 || args.Heads.Count%keyHeads != 0 {
		c.fail("KeyHeads", "is %d, which does not divide the %d of Heads", keyHeads, args.Heads.Count)
	}
	c.keyHeads("K", args.K, keyHeads, args.Heads.Stride)
	c.keyHeads("V", args.V, keyHeads, values.Stride)
	c.finite("Scale", args.Scale)
	c.broadcast("Bias", "Bias.Values", &args.Bias, dtype, capacity.Sequences, args.Heads.Count)
	c.broadcast("Visible", "Visible.Values", &args.Visible, kernels.Bool, capacity.Sequences, args.Heads.Count)
	c.dropout(&args.Dropout, args.Q.Rows)
	c.absent("Cache.Times", args.Cache.Times, "to softmax attention, which has no relative bias")
	c.cachedKeys(&args.Cache, capacity.CacheRows, args.K, args.V)
	return dtype, values.Cols()
}

func (c *checker) keyHeads(field string, t kernels.Tensor, count, stride int) {
	if t.Cols != count*stride {
		c.fail(field, "has %d columns, want %d heads of stride %d", t.Cols, count, stride)
	}
}

func (c *checker) broadcast(field, valuesField string, b *kernels.Broadcast, dtype kernels.DType, sequences, heads int) {
	switch {
	case !given(b.Values) && b.Sequences == 0 && b.Heads == 0 && b.Queries == 0:
	case !b.Values.Present():
		c.fail(valuesField, "is missing")
	case b.Sequences != 1 && b.Sequences != sequences:
		c.fail(field+".Sequences", "is %d, want 1 or the Schedule's Capacity.Sequences, %d", b.Sequences, sequences)
	case b.Heads != 1 && b.Heads != heads:
		c.fail(field+".Heads", "is %d, want 1 or the number of heads, %d", b.Heads, heads)
	case b.Queries < 1:
		c.fail(field+".Queries", "is %d, want 1 or more", b.Queries)
	case b.Values.Cols == 0:
		c.fail(valuesField, "has no columns, want 1 or more")
	case b.Sequences*b.Heads > maxDimension/b.Queries:
		c.fail(field, "needs %d × %d × %d rows, past the limit of 2³¹ − 1", b.Sequences, b.Heads, b.Queries)
	default:
		c.input(valuesField, b.Values, dtype, b.Sequences*b.Heads*b.Queries, anySize)
	}
}
