package search

import (
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// adjustments says what a search adds to its dot products.
type adjustments struct {
	scale         float32
	bias, masks   bool
	oneMask       bool // for all the queries
	boosts, terms int  // the most that a query has; boosts need masks
}

// The scale is no power of two, so that folding it into a term would break ties.
var everyAdjustment = adjustments{scale: 3, bias: true, masks: true, boosts: 3, terms: 200}

func (a adjustments) String() string {
	return rig.Flags(fmt.Sprint("scale", a.scale), a.scale != 0, "bias", a.bias, "masks", a.masks, "oneMask", a.oneMask, fmt.Sprint("boosts", a.boosts), a.boosts > 0, fmt.Sprint("terms", a.terms), a.terms > 0)
}

func (c searchCase) with(a adjustments) searchCase {
	c.adjustments = a
	return c
}

func adjustedSearchCases(l *rig.List, add func(searchCase, ...rig.Variant)) {
	// Nine queries meet every choice of mask, and the items pass many blocks of a GPU and one bitmap of the CPU.
	base := searchCase{Shape: rig.Shape{Rows: rig.Whole(9), Cols: 16}, items: 8300, k: 10, first: 1, scores: tiedScores}
	for on := 1; on < 1<<4; on++ {
		c := base.with(adjustments{scale: float32(on & 1 * 3), bias: on&2 != 0, masks: on&4 != 0, terms: on >> 3 * 200})
		add(c, l.AnyVariant())
		c.excluded, c.scores = 50, rig.Pick(l, tiedScores, normalScores)
		add(c, l.AnyVariant())
	}
	all := base.with(everyAdjustment)
	all.excluded = 50
	add(all, rig.EveryVariant...)
	vary := func(change func(*searchCase), variants ...rig.Variant) {
		c := all
		change(&c)
		add(c, variants...)
	}
	for _, kind := range []scores{normalScores, equalScores, risingScores, nanScores, infiniteScores} {
		for _, k := range []int{1, 300} {
			vary(func(c *searchCase) { c.scores, c.k = kind, k })
		}
	}
	for _, items := range []int{1, 31, 32, 33, 255, 257, 4095, 4096, 4097, 16385} {
		vary(func(c *searchCase) { c.items, c.first, c.k = items, 0, 40 })
	}
	for _, first := range []int{31, 32, 77, 4100, 8300} {
		vary(func(c *searchCase) { c.first = first })
	}
	for _, scale := range []float32{1, -0.75} {
		vary(func(c *searchCase) { c.scale = scale })
	}
	for _, rows := range rig.LiveExtents {
		vary(func(c *searchCase) { c.Rows, c.items, c.terms, c.sampled = rows, 300, 20, 100 }, rig.Padded, rig.Replayed)
	}
	// A GPU has kernels for each of these widths, and takes larger groups of items where there are many for each place.
	for _, size := range []struct{ cols, items, k int }{{64, 1000, 50}, {64, 15000, 1}, {72, 1000, 50}, {72, 8000, 1}, {200, 1000, 50}, {264, 1000, 50}, {520, 500, 50}} {
		vary(func(c *searchCase) {
			c.Shape, c.items, c.k, c.terms, c.sampled = rig.Shape{Rows: rig.Partial(83, 100), Cols: size.cols}, size.items, size.k, 20, 9
		}, rig.Replayed)
	}
	vary(func(c *searchCase) { c.adjustments = adjustments{masks: true, boosts: 16} })
	vary(func(c *searchCase) { c.boosts, c.oneMask = 0, true })
	vary(func(c *searchCase) { c.terms, c.k = 8000, 500 })
	vary(func(c *searchCase) { c.Shape, c.items = rig.Shape{Rows: rig.Whole(1), Cols: 8}, 140001 })
	vary(func(c *searchCase) {
		c.Shape, c.items, c.sampled = rig.Shape{Rows: rig.Partial(900, 1024), Cols: 8}, 40001, 20
	}, rig.Padded, rig.Replayed)
}

// adjust adds the case's adjustments to the arguments and to the expected scores.
func (c searchCase) adjust(r *rig.Rig, s *search) {
	s.args.Scale, s.termItems, s.termless = c.scale, make([][]int, c.Rows.Capacity), s.scores
	if c.adjustments == (adjustments{}) {
		return
	}
	each := slices.Repeat([]reference.Adjustments{{Scale: float64(c.scale)}}, c.Rows.Capacity)
	if c.bias {
		bias := c.addends(r, c.items, 4)
		s.args.Bias = r.Constant("Bias", kernels.F32, bias)
		for query := range each {
			each[query].Bias = bias.Data
		}
	}
	if c.masks {
		c.drawMasks(r, s, each)
	}
	if c.terms > 0 {
		c.drawTerms(r, s, each)
	}
	s.termless.Data = slices.Clone(s.scores.Data)
	for i, query := range s.checked {
		each[query].Apply(s.scores.Row(i))
		each[query].Terms = nil
		each[query].Apply(s.termless.Row(i))
	}
}

// addends draws a row of values of the case's kind.
func (c searchCase) addends(r *rig.Rig, count int, deviation float64) reference.Matrix {
	values := r.Normal(1, count, deviation)
	if c.scores.areRounded() {
		return values
	}
	values = values.Map(math.Round)
	for i := 5; i < count; i += 97 {
		switch c.scores {
		case nanScores:
			values.Data[i] = math.NaN()
		case infiniteScores:
			values.Data[i] = math.Inf(1 - i%2*2)
		}
	}
	return values
}

func (c searchCase) drawMasks(r *rig.Rig, s *search, each []reference.Adjustments) {
	kinds := []func(id int) bool{
		func(int) bool { return r.Random.IntN(c.items) < 20 }, // an allow list
		func(int) bool { return r.Random.IntN(2) == 0 },
		func(int) bool { return r.Random.IntN(20) > 0 },
		func(id int) bool { return id >= c.items/3 && id < c.items/2 },
		func(int) bool { return false },
	}
	// The bits past the last item are set, and must make nothing eligible.
	words := reference.Generate(len(kinds), number.CeilDiv(c.items, 32), func(int, int) float64 { return -1 })
	allowed := make([][]bool, len(kinds))
	for row, allows := range kinds {
		allowed[row] = make([]bool, c.items)
		for id := range c.items {
			if allowed[row][id] = allows(id); !allowed[row][id] {
				word := &words.Row(row)[id/32]
				*word = float64(int32(*word) &^ (1 << (id % 32)))
			}
		}
	}
	choices := []int{0, 1, 2, -1, 3, 4, len(kinds), math.MinInt32, math.MaxInt32}
	maskOf := make([]int, c.Rows.Live)
	for query := range maskOf {
		if maskOf[query] = choices[query%len(choices)]; c.oneMask {
			maskOf[query] = 1
		}
		if row := maskOf[query]; row >= 0 {
			each[query].Allowed = allowed[min(row, len(kinds)-1)]
		}
	}
	s.args.Masks, s.args.MaskOf = r.Constant("Masks", kernels.I32, words), rig.Integers(r, "MaskOf", kernels.I32, c.Rows.Capacity, maskOf)
	if c.boosts == 0 {
		return
	}
	rows := make([][]int, len(each))
	var values []float64
	for query := range each {
		for _, by := range c.addends(r, (query+1)%(c.boosts+1), 10).Data {
			row := choices[r.Random.IntN(len(choices))]
			if rows[query], values = append(rows[query], row), append(values, by); row >= 0 && row < len(kinds) {
				each[query].Boosts = append(each[query].Boosts, reference.Boost{Items: allowed[row], By: by})
			}
		}
	}
	s.args.BoostOffsets, s.args.BoostMasks = idLists(r, "BoostOffsets", "BoostMasks", rows)
	values = append(values, math.NaN())
	s.args.Boosts = r.Constant("Boosts", kernels.F32, reference.Matrix{Rows: 1, Cols: len(values), Data: values})
}

func (c searchCase) drawTerms(r *rig.Rig, s *search, each []reference.Adjustments) {
	best := map[int][]int{} // random ids seldom hit these
	for i, query := range s.checked {
		ranking := reference.Ranking(s.scores.Row(i), c.first, nil)
		best[query] = ranking[:min(len(ranking), 3)]
	}
	var values []float64
	for query := range each {
		if query%7 == 4 {
			continue
		}
		ids := slices.Concat(r.IDs(r.Random.IntN(c.terms+1), c.items, true), best[query], []int{0, c.items - 1})
		r.Random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		each[query].Terms = map[int]float64{}
		for i, term := range c.addends(r, len(ids), 40).Data {
			if _, repeated := each[query].Terms[ids[i]]; !repeated {
				each[query].Terms[ids[i]] = term
				s.termItems[query], values = append(s.termItems[query], ids[i]), append(values, term)
			}
		}
	}
	s.args.TermOffsets, s.args.TermItems = idLists(r, "TermOffsets", "TermItems", s.termItems)
	values = append(values, math.NaN())
	s.args.Terms = r.Constant("Terms", kernels.F32, reference.Matrix{Rows: 1, Cols: len(values), Data: values})
}
