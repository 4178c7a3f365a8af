package check

import (
	"math/bits"

	"github.com/transducer/transducer/kernels"
)

// ClaimRows checks the arguments of a numbering of rows.
func ClaimRows(args kernels.ClaimRows, float kernels.DType) error {
	c := checker{op: "ClaimRows", float: float}
	set := args.Set
	c.output("Set.IDs", set.IDs, kernels.I32, 1, anySize)
	c.output("Set.Count", set.Count, kernels.I32, 1, 1)
	c.output("Set.Buckets", set.Buckets, kernels.I32, 1, anySize)
	if length := set.Buckets.Cols; bits.OnesCount(uint(length)) != 1 || length < 4*max(set.IDs.Cols, 1) {
		c.fail("Set.Buckets", "has %d elements, want a power of two that is at least 4 for each of %d ids", length, set.IDs.Cols)
	}
	c.rowNumber("TableRows", args.TableRows)
	c.input("IDs", args.IDs, kernels.I32, anySize, anySize)
	c.output("Places", args.Places, kernels.I32, args.IDs.Rows, args.IDs.Cols)
	c.live(args.Live)
	return c.err
}

// GatherRows checks the arguments of a copy of some rows.
func GatherRows(args kernels.GatherRows, float kernels.DType) error {
	c := checker{op: "GatherRows", float: float}
	c.input("Table", args.Table, kernels.F32, anySize, anySize)
	c.input("IDs", args.IDs, kernels.I32, 1, anySize)
	c.output("Out", args.Out, float, args.IDs.Cols, args.Table.Cols)
	c.live(args.Live)
	return c.err
}

// AddRows checks the arguments of a sum with some rows.
func AddRows(args kernels.AddRows, float kernels.DType) error {
	c := checker{op: "AddRows", float: float}
	c.output("Table", args.Table, kernels.F32, anySize, anySize)
	c.sparseRows(args.Rows, args.Table.Cols)
	c.absent("Factors.Weights", args.Rows.Factors.Weights, "to AddRows")
	return c.err
}

// RowAdagrad checks the arguments of a sparse update.
func RowAdagrad(args kernels.RowAdagrad, float kernels.DType) error {
	c := checker{op: "RowAdagrad", float: float}
	c.output("Table", args.Table, kernels.F32, anySize, anySize)
	c.rowWidth("Table", args.Table)
	c.output("Squares", args.Squares, kernels.F32, 1, args.Table.Rows)
	c.sparseRows(args.Grads, args.Table.Cols)
	c.notNegative("Rate", args.Rate)
	c.aboveZero("Eps", args.Eps)
	return c.err
}

// DrawRows checks the arguments of a table's initialisation.
func DrawRows(args kernels.DrawRows, float kernels.DType) error {
	c := checker{op: "DrawRows", float: float}
	c.input("Pool", args.Pool, kernels.F32, 1, anySize)
	if args.Pool.Cols == 0 {
		c.fail("Pool", "is empty")
	}
	c.output("Table", args.Table, kernels.F32, anySize, anySize)
	return c.err
}

func (c *checker) sparseRows(rows kernels.SparseRows, cols int) {
	c.input("IDs", rows.IDs, kernels.I32, 1, anySize)
	c.output("Values", rows.Values, kernels.F32, rows.IDs.Cols, cols)
	c.live(rows.Live)
	c.rowNumber("Least", rows.Least)
	c.factors(rows.Factors, rows.Values)
}

func (c *checker) factors(factors kernels.Factors, rows kernels.Tensor) {
	const weightsPerRow = 4
	if !given(factors.Weights) && !given(factors.Tokens) && !given(factors.Queries) {
		return
	}
	c.output("Factors.Weights", factors.Weights, kernels.F32, 1, weightsPerRow*rows.Rows)
	c.output("Factors.Tokens", factors.Tokens, kernels.I32, 1, rows.Rows)
	c.input("Factors.Queries", factors.Queries, c.float, anySize, rows.Cols)
}

// ExpandRows checks the arguments of an expansion of factored rows.
func ExpandRows(args kernels.ExpandRows, float kernels.DType) error {
	c := checker{op: "ExpandRows", float: float}
	c.sparseRows(args.Rows, anySize)
	c.input("Table", args.Table, float, args.Rows.Values.Rows, args.Rows.Values.Cols)
	c.rowWidth("Table", args.Table)
	return c.err
}

func (c *checker) rowNumber(field string, row int) {
	if row < 0 || row > maxDimension {
		c.fail(field, "is %d, want 0 to 2³¹ − 1", row)
	}
}
