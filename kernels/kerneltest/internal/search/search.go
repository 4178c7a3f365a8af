package search

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// scores says how the queries and items of a search are drawn.
type scores string

const (
	normalScores scores = "normal" // near ties may come in any order
	copiedScores scores = "copies" // as normal, but each item's vector is one of a few
	// The others are whole numbers, so that sums are exact and there is one right order.
	tiedScores     scores = "ties"
	equalScores    scores = "equal"
	risingScores   scores = "rising" // each item displaces the best so far
	nanScores      scores = "NaN"
	infiniteScores scores = "infinite" // eligible, though −∞ also marks an empty place
)

func (s scores) areRounded() bool { return s == normalScores || s == copiedScores }

type searchCase struct {
	rig.Shape
	items, k, first int
	scores          scores
	excluded        int // the most that a query excludes
	sampled         int // how many queries to check; all if 0
	adjustments
}

func (c searchCase) String() string {
	return fmt.Sprintf("%v,V%d,K%d,first%d,%s,excluded%d%v", c.Shape, c.items, c.k, c.first, c.scores, c.excluded, c.adjustments)
}

func searchCases(l *rig.List, run func(searchCase, *rig.Rig)) {
	add := func(c searchCase, variants ...rig.Variant) { l.Add(c, func(r *rig.Rig) { run(c, r) }, variants...) }
	few := rig.Shape{Rows: rig.Whole(5), Cols: 50}
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		add(searchCase{Shape: s, items: 70, k: 10, first: 1, scores: []scores{normalScores, tiedScores}[l.Random.IntN(2)], excluded: 8, sampled: 300}, variants...)
	})
	for _, kind := range []scores{normalScores, tiedScores, equalScores, risingScores, nanScores, infiniteScores} {
		for _, k := range []int{1, 10, 300, 2500, 4000} {
			add(searchCase{Shape: rig.Shape{Rows: rig.Whole(3), Cols: 16}, items: 3953, k: k, first: 1, scores: kind, excluded: 200})
		}
		add(searchCase{Shape: rig.Shape{Rows: rig.Whole(2), Cols: 8}, items: 70001, k: 10, scores: kind})
	}
	for _, items := range append([]int{1, 1025}, rig.TileEdges...) {
		add(searchCase{Shape: few, items: items, k: 32, scores: tiedScores})
	}
	add(searchCase{Shape: few, items: 6, k: 10, first: 1, scores: tiedScores, excluded: 60})
	add(searchCase{Shape: few, items: 300, k: 33, first: 290, scores: tiedScores})
	add(searchCase{Shape: few, items: 300, k: 3, first: 300, scores: tiedScores})
	add(searchCase{Shape: few, items: 3000, k: 100, scores: tiedScores, excluded: 5000})
	add(searchCase{Shape: rig.Shape{Rows: rig.Partial(900, 1024), Cols: 8}, items: 40001, k: 10, first: 1, scores: normalScores, excluded: 200, sampled: 12}, rig.Padded, rig.Replayed)
	for _, kind := range []scores{tiedScores, risingScores} { // the best are spread over a GPU's slices, or all in one
		add(searchCase{Shape: rig.Shape{Rows: rig.Whole(1), Cols: 8}, items: 70001, k: 1000, scores: kind})
	}
	// So many exclusions leave a GPU no group of items whose best score it can trust.
	for _, kind := range []scores{tiedScores, equalScores, risingScores} {
		add(searchCase{Shape: rig.Shape{Rows: rig.Whole(3), Cols: 8}, items: 140000, k: 10, scores: kind, excluded: 50000})
	}
	adjustedSearchCases(l, add)
	huge := searchCase{Shape: rig.Shape{Rows: rig.Whole(4096), Cols: 32}, items: 1000000, k: 10, first: 1, scores: normalScores, excluded: 200, sampled: 6}
	for _, c := range []searchCase{huge, huge.with(everyAdjustment)} {
		l.AddLarge(c, func(r *rig.Rig) {
			const mostWorkingBytes = 1 << 30 // all the scores would take 16 GB
			before := r.Device.Allocated()
			run(c, r)
			if grown := r.Device.Allocated() - before; grown > mostWorkingBytes {
				r.Failf("the device holds %d more bytes than before", grown)
			}
		})
	}
}

// search is a case once it is set up, with the answers for the queries that are checked.
type search struct {
	args     kernels.Search
	checked  []int
	scores   reference.Matrix
	rankings [][]int
	bound    float64
	// termItems lists, for each query, the items that have a term, and excluded those that it excludes.
	termItems, excluded [][]int
	termless            reference.Matrix // the scores without the terms
}

func (c searchCase) draw(r *rig.Rig) (queries, items reference.Matrix) {
	queries, items = r.Tall(c.Rows.Live, c.Cols, 1), r.Normal(c.items, c.Cols, 1)
	for id := 0; id < c.items && c.scores == copiedScores; id++ {
		copy(items.Row(id), items.Row(id%301))
	}
	if c.scores.areRounded() {
		return queries, items
	}
	queries, items = queries.Map(math.Round), items.Map(math.Round)
	for id := range c.items {
		switch row := items.Row(id); {
		case c.scores == equalScores:
			copy(row, items.Row(0))
		case c.scores == risingScores:
			clear(row)
			row[0], row[1], row[2] = float64(id&0xFF), float64(id&0xFF00), float64(id&0xFF0000)
		case c.scores == nanScores && id%3 == 1:
			row[id%c.Cols] = math.NaN()
		case c.scores == infiniteScores && id%500 == 1:
			row[id%c.Cols] = math.Inf(1)
		}
	}
	if c.scores == risingScores {
		queries = reference.Generate(queries.Rows, c.Cols, func(row, _ int) float64 { return float64(1 - row%2*2) })
	}
	return queries, items
}

func (c searchCase) setUp(r *rig.Rig) search {
	queries, items := c.draw(r)
	s := search{checked: rig.SampleRows(c.Rows.Live, cmp.Or(c.sampled, c.Rows.Live))}
	s.args = kernels.Search{Queries: r.Input("Queries", r.Float, c.Rows, queries), Items: r.Constant("Items", r.Float, items), First: c.first, Live: r.Live(c.Rows)}
	s.scores = reference.Product(reference.Generate(len(s.checked), c.Cols, func(i, col int) float64 { return queries.At(s.checked[i], col) }), items)
	c.adjust(r, &s)
	if c.scores.areRounded() {
		s.bound = rig.F32Bound(s.scores)
	}
	excluded := make([][]int, c.Rows.Capacity)
	for query := range excluded {
		excluded[query] = r.IDs(r.Random.IntN(c.excluded+1), c.items, true)
		if terms := s.termItems[query]; c.excluded > 0 && len(terms) > 1 { // a term does not bring it back
			excluded[query] = append(excluded[query], terms[0])
		}
	}
	for i, query := range s.checked {
		ranking := reference.Ranking(s.scores.Row(i), c.first, excluded[query])
		if c.excluded > 0 && len(ranking) > 0 && query%2 == 0 { // random ids seldom hit the best
			excluded[query], ranking = append(excluded[query], ranking[0], ranking[0]), ranking[1:]
		}
		s.rankings = append(s.rankings, ranking)
	}
	if s.excluded = excluded; c.excluded > 0 {
		s.args.ExcludedOffsets, s.args.Excluded = idLists(r, "ExcludedOffsets", "Excluded", excluded)
	}
	return s
}

// idLists joins a list for each query, and leaves one element to spare.
func idLists(r *rig.Rig, offsetsName, idsName string, lists [][]int) (offsets, ids kernels.Tensor) {
	starts := []int{0}
	for query, list := range lists {
		starts = append(starts, starts[query]+len(list))
	}
	return rig.Integers(r, offsetsName, kernels.I32, len(starts), starts), rig.Integers(r, idsName, kernels.I32, starts[len(lists)]+1, slices.Concat(lists...))
}

// mayStandAt reports whether an item may take a place, from 0, for a checked query.
func (s search) mayStandAt(index, id, place int) bool {
	ranking, scores := s.rankings[index], s.scores.Row(index)
	if place < 0 || place >= len(ranking) {
		return false
	}
	return id == ranking[place] ||
		s.bound > 0 && id >= 0 && id < len(scores) && math.Abs(scores[id]-scores[ranking[place]]) <= s.bound && slices.Contains(ranking, id)
}

func (c searchCase) topK(r *rig.Rig) {
	s := c.setUp(r)
	args := kernels.TopK{Search: s.args, IDs: r.Output("IDs", kernels.I32, c.Rows.Capacity, c.k), Scores: r.Output("Scores", kernels.F32, c.Rows.Capacity, c.k)}
	if c.excluded > 0 && c.k != 1 {
		args.ExcludedScores = r.Output("ExcludedScores", kernels.F32, 1, args.Excluded.Cols)
	}
	r.Launch(func() error { return r.Device.TopK(args) })
	if args.ExcludedScores.Present() {
		c.checkExcludedScores(r, s, args.ExcludedScores)
	}
	got := r.Download(args.IDs, s.checked)
	ids, scores := reference.New(got.Rows, c.k), reference.New(got.Rows, c.k)
	for i, ranking := range s.rankings {
		taken := map[int]bool{}
		for place := range c.k {
			id, score := -1, math.Inf(-1)
			if place < len(ranking) {
				id, score = ranking[place], s.scores.At(i, ranking[place])
				if chosen := int(got.At(i, place)); !taken[chosen] && s.mayStandAt(i, chosen, place) {
					id = chosen
				}
				if taken[id] {
					id = -1 // a repeat is wrong even in its own place
				}
				taken[id] = true
			}
			ids.Row(i)[place], scores.Row(i)[place] = float64(id), score
		}
	}
	r.Compare("IDs", args.IDs, s.checked, c.k, 0, ids.Row)
	r.Compare("Scores", args.Scores, s.checked, c.k, s.bound, scores.Row)
}

func (c searchCase) checkExcludedScores(r *rig.Rig, s search, got kernels.Tensor) {
	start := 0
	for query, ids := range s.excluded {
		if i, checked := slices.BinarySearch(s.checked, query); checked && len(ids) > 0 {
			want := slices.Repeat([]float64{math.Inf(-1)}, len(ids))
			for place, id := range ids {
				if id >= c.first && id < c.items && !math.IsNaN(s.termless.At(i, id)) {
					want[place] = s.termless.At(i, id)
				}
			}
			r.Compare("ExcludedScores", got.SliceCols(start, len(ids)), []int{0}, len(ids), s.bound, func(int) []float64 { return want })
		}
		start += len(ids)
	}
}

func (c searchCase) rank(r *rig.Rig) {
	s := c.setUp(r)
	targets := r.IDs(c.Rows.Live, c.items, true)
	for i, query := range s.checked {
		if ranking := s.rankings[i]; len(ranking) > 0 && i%3 == 0 {
			targets[query] = ranking[min(c.k, len(ranking))-1]
		} else if terms := s.termItems[query]; len(terms) > 0 && i%3 == 1 {
			targets[query] = terms[len(terms)-1]
		}
	}
	args := kernels.Rank{Search: s.args, Targets: rig.Integers(r, "Targets", kernels.I32, c.Rows.Capacity, targets), Ranks: r.Output("Ranks", kernels.I32, 1, c.Rows.Capacity)}
	r.Launch(func() error { return r.Device.Rank(args) })
	got := r.Download(args.Ranks, []int{0})
	want := rig.Resized(got, 1, c.Rows.Live)
	for i, query := range s.checked {
		if !s.mayStandAt(i, targets[query], int(got.Data[query])-1) {
			want.Data[query] = float64(1 + slices.Index(s.rankings[i], targets[query]))
		}
	}
	r.Expect("Ranks", args.Ranks, 1, want, 0)
}
