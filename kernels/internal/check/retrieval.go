package check

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

// TopK checks the arguments of a search for the best items.
func TopK(args kernels.TopK, float kernels.DType) error {
	c := checker{op: "TopK", float: float}
	c.search(&args.Search)
	c.output("IDs", args.IDs, kernels.I32, args.Queries.Rows, anySize)
	c.output("Scores", args.Scores, kernels.F32, args.Queries.Rows, args.IDs.Cols)
	if given(args.ExcludedScores) {
		c.input("Excluded", args.Excluded, kernels.I32, 1, anySize)
		c.output("ExcludedScores", args.ExcludedScores, kernels.F32, 1, args.Excluded.Cols)
	}
	return c.err
}

// Rank checks the arguments of a search for each target's place.
func Rank(args kernels.Rank, float kernels.DType) error {
	c := checker{op: "Rank", float: float}
	c.search(&args.Search)
	c.input("Targets", args.Targets, kernels.I32, 1, args.Queries.Rows)
	c.output("Ranks", args.Ranks, kernels.I32, 1, args.Queries.Rows)
	return c.err
}

func (c *checker) search(args *kernels.Search) {
	c.input("Queries", args.Queries, c.float, anySize, anySize)
	c.rowWidth("Queries", args.Queries)
	c.input("Items", args.Items, c.float, anySize, args.Queries.Cols)
	if args.First < 0 || args.First > maxDimension {
		c.fail("First", "is %d, want 0 to 2³¹ − 1", args.First)
	}
	if given(args.ExcludedOffsets) || given(args.Excluded) {
		c.input("ExcludedOffsets", args.ExcludedOffsets, kernels.I32, 1, args.Queries.Rows+1)
		c.input("Excluded", args.Excluded, kernels.I32, 1, anySize)
	}
	c.live(args.Live)
	c.finite("Scale", args.Scale)
	if given(args.Bias) {
		c.input("Bias", args.Bias, kernels.F32, 1, args.Items.Rows)
	}
	boosted := given(args.BoostOffsets) || given(args.BoostMasks) || given(args.Boosts)
	if boosted {
		c.input("BoostOffsets", args.BoostOffsets, kernels.I32, 1, args.Queries.Rows+1)
		c.input("BoostMasks", args.BoostMasks, kernels.I32, 1, anySize)
		c.input("Boosts", args.Boosts, kernels.F32, 1, args.BoostMasks.Cols)
	}
	if given(args.Masks) || given(args.MaskOf) || boosted {
		c.input("Masks", args.Masks, kernels.I32, anySize, number.CeilDiv(args.Items.Rows, 32))
		c.input("MaskOf", args.MaskOf, kernels.I32, 1, args.Queries.Rows)
	}
	if given(args.TermOffsets) || given(args.TermItems) || given(args.Terms) {
		c.input("TermOffsets", args.TermOffsets, kernels.I32, 1, args.Queries.Rows+1)
		c.input("TermItems", args.TermItems, kernels.I32, 1, anySize)
		c.input("Terms", args.Terms, kernels.F32, 1, args.TermItems.Cols)
	}
}
