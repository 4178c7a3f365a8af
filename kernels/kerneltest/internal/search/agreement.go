package search

import (
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// agreementCases have sums that are rounded, and many ties. No reference knows their last bits, but a back end
// must give a score the same ones wherever it computes it: in a list or a rank, in a batch or alone, for any k.
func agreementCases(l *rig.List) {
	for _, cols := range []int{50, 100, 256, 300, 520} {
		c := searchCase{Shape: rig.Shape{Rows: rig.Whole(40), Cols: cols}, items: 1500, k: 30, first: 1, scores: copiedScores, excluded: 40, sampled: 1}
		for _, c := range []searchCase{c, c.with(everyAdjustment)} {
			l.Add("agrees,"+c.String(), c.agreement)
		}
	}
}

func (c searchCase) agreement(r *rig.Rig) {
	const fewer = 3
	s, queries := c.setUp(r).args, c.Rows.Live
	best := func(s kernels.Search, k int) (ids, scores reference.Matrix) {
		args := kernels.TopK{Search: s, IDs: r.Output("IDs", kernels.I32, s.Queries.Rows, k), Scores: r.Output("Scores", kernels.F32, s.Queries.Rows, k)}
		r.Launch(func() error { return r.Device.TopK(args) })
		rows := rig.SampleRows(s.Queries.Rows, s.Queries.Rows)
		return r.Download(args.IDs, rows), r.Download(args.Scores, rows)
	}
	ids, scores := best(s, c.k)
	targets, places := make([]int, queries), reference.New(1, queries)
	for query := range targets {
		if targets[query] = int(ids.At(query, query%c.k)); targets[query] >= 0 {
			places.Data[query] = float64(query%c.k + 1)
		}
	}
	rank := kernels.Rank{Search: s, Targets: rig.Integers(r, "Targets", kernels.I32, queries, targets), Ranks: r.Output("Ranks", kernels.I32, 1, queries)}
	r.Launch(func() error { return r.Device.Rank(rank) })
	r.Expect("Ranks", rank.Ranks, 1, places, 0)
	for _, query := range []int{queries / 2, queries - 1} {
		aloneIDs, aloneScores := best(only(s, query), fewer)
		if !slices.Equal(aloneIDs.Data, ids.Row(query)[:fewer]) || !slices.Equal(aloneScores.Data, scores.Row(query)[:fewer]) {
			r.Failf("query %d finds %v, %v alone, but %v, %v in a batch", query, aloneIDs.Data, aloneScores.Data, ids.Row(query), scores.Row(query))
		}
	}
}

// only is the search of one of the queries.
func only(s kernels.Search, query int) kernels.Search {
	s.Queries, s.Live = s.Queries.SliceRows(query, 1), kernels.Tensor{}
	for list, length := range map[*kernels.Tensor]int{&s.ExcludedOffsets: 2, &s.BoostOffsets: 2, &s.TermOffsets: 2, &s.MaskOf: 1} {
		if list.Present() {
			*list = list.SliceCols(query, length)
		}
	}
	return s
}
