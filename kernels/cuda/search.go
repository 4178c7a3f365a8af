package cuda

import (
	"cmp"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

const (
	scoreBytes     = 128 << 20 // the most scores held at once, unless one query has more
	maxScoreRows   = 1<<16 - 1 // a grid's limit along Y
	selectSegment  = 4096      // kSegment in src/search/search.cu
	placesPerPass  = 128       // a larger K takes several passes over the scores
	rankingThreads = 1024
	// From so many items the adjusted rank kernel is the faster even with nothing to adjust: it keeps more reads in flight.
	longRanking = 1 << 16
)

// scores is Scores in src/search/search.cu.
type scores struct {
	values                matrix
	extent                extent
	firstQuery, firstItem int32
}

// adjustments is Adjustments in src/search/search.cu.
type adjustments struct {
	bias                                  driver.Pointer
	masks                                 matrix
	maskOf, termOffsets, termItems, terms driver.Pointer
	boostOffsets, boostMasks, boosts      driver.Pointer
	maskRows, termCapacity, boostCapacity int32
	scale                                 float32
}

func (o *operation) adjustments(s kernels.Search) adjustments {
	return adjustments{
		bias: o.address(s.Bias), masks: o.matrix(s.Masks), maskOf: o.address(s.MaskOf),
		termOffsets: o.address(s.TermOffsets), termItems: o.address(s.TermItems), terms: o.address(s.Terms),
		boostOffsets: o.address(s.BoostOffsets), boostMasks: o.address(s.BoostMasks), boosts: o.address(s.Boosts),
		maskRows: int32(s.Masks.Rows), termCapacity: int32(s.Terms.Cols), boostCapacity: int32(s.Boosts.Cols), scale: cmp.Or(s.Scale, 1),
	}
}

// adjusted reports whether a search has more than dot products and exclusions, and so needs the kernels that apply it.
func adjusted(s kernels.Search) bool {
	return cmp.Or(s.Scale, 1) != 1 || s.Bias.Present() || s.Masks.Present() || s.Terms.Present()
}

type liveParams struct {
	live, inGroup driver.Pointer
	firstQuery    int32
}

type excludeParams struct {
	scores            scores
	offsets, excluded driver.Pointer
	capacity          int64
	excludedScores    driver.Pointer
	adjustments       adjustments
}

type selectParams struct {
	scores                    scores
	from, to, ids, bestScores matrix
	lastKeys                  driver.Pointer
	length, k, firstPlace     int32
	adjustments               adjustments
}

type rankParams struct {
	scores         scores
	targets, ranks driver.Pointer
	adjustments    adjustments
}

var (
	liveKernel    = newKernel[liveParams]("search", "search_live")
	excludeKernel = newKernel[excludeParams]("search", "search_exclude")
	selectKernel  = newKernel[selectParams]("search", "search_select")
	rankKernel    = newKernel[rankParams]("search", "search_rank")

	selectAdjustedKernel = newKernel[selectParams]("search", "search_select_adjusted")
	rankAdjustedKernel   = newKernel[rankParams]("search", "search_rank_adjusted")
)

// scoreRows is the number of queries that are scored at once.
func scoreRows(s kernels.Search) int {
	most := min(max(scoreBytes/kernels.F32.Size()/max(s.Items.Rows, 1), 1), maxScoreRows)
	return number.CeilDiv(s.Queries.Rows, max(number.CeilDiv(s.Queries.Rows, most), 1))
}

// eachScoreBlock calls use with the dot products of each group of queries, in which excluded items are NaN.
// Their scores go to excludedScores, if it is present.
func (o *operation) eachScoreBlock(s kernels.Search, excludedScores kernels.Tensor, use func(block scores, rows int)) {
	queries, items, step := o.input(s.Queries), o.input(s.Items), scoreRows(s)
	inGroup, values := o.scratch(kernels.I32, 1, 1), o.scratch(kernels.F32, step, items.Rows)
	for first := 0; first < queries.Rows && o.err == nil; first += step {
		rows := min(step, queries.Rows-first)
		product := kernels.MatMul{A: queries.SliceRows(first, rows), B: items, C: values.SliceRows(0, rows), Live: s.Live}
		if first > 0 && s.Live.Present() {
			product.Live = inGroup
			liveKernel.launch(o, driver.Grid{Blocks: 1, Threads: 1}, &liveParams{o.address(s.Live), o.address(inGroup), int32(first)})
		}
		o.matMul(product)
		block := scores{o.matrix(values), extent{o.address(s.Live), int32(queries.Rows), int32(items.Rows)}, int32(first), int32(s.First)}
		if s.Excluded.Present() {
			excludeKernel.launch(o, driver.Grid{Blocks: 1, BlocksY: rows, Threads: blockThreads},
				&excludeParams{block, o.address(s.ExcludedOffsets), o.address(s.Excluded), int64(s.Excluded.Cols), o.address(excludedScores), o.adjustments(s)})
		}
		use(block, rows)
	}
}

func (d *device) TopK(args kernels.TopK) error {
	return d.run(check.TopK(args, kernels.BF16), func(o *operation) {
		k, held := args.IDs.Cols, scoreRows(args.Search)
		// Each level keeps the best of every segment of the level before, until one segment is left.
		var levels []matrix
		for length := args.Items.Rows; length > selectSegment; {
			length = number.CeilDiv(length, selectSegment) * min(k, placesPerPass)
			levels = append(levels, o.matrix(o.scratch(kernels.I64, held, length)))
		}
		params := selectParams{
			ids: o.matrix(args.IDs), bestScores: o.matrix(args.Scores),
			lastKeys: o.address(o.scratch(kernels.I64, 1, held)), adjustments: o.adjustments(args.Search),
		}
		o.eachScoreBlock(args.Search, args.ExcludedScores, func(block scores, rows int) {
			for first := 0; first < k; first += placesPerPass {
				params.scores, params.firstPlace, params.k = block, int32(first), int32(min(k-first, placesPerPass))
				params.from, params.length = matrix{}, int32(args.Items.Rows)
				for depth, level := range append(levels, matrix{}) {
					segments := max(number.CeilDiv(int(params.length), selectSegment), 1)
					params.to = level
					kernel := selectKernel
					if depth == 0 && adjusted(args.Search) {
						kernel = selectAdjustedKernel
					}
					kernel.launch(o, driver.Grid{Blocks: segments, BlocksY: rows, Threads: blockThreads}, &params)
					params.from, params.length = level, int32(segments)*params.k
				}
			}
		})
	})
}

func (d *device) Rank(args kernels.Rank) error {
	return d.run(check.Rank(args, kernels.BF16), func(o *operation) {
		kernel := rankKernel
		if adjusted(args.Search) || args.Items.Rows >= longRanking {
			kernel = rankAdjustedKernel
		}
		o.eachScoreBlock(args.Search, kernels.Tensor{}, func(block scores, rows int) {
			kernel.launch(o, driver.Grid{Blocks: 1, BlocksY: rows, Threads: rankingThreads},
				&rankParams{block, o.address(args.Targets), o.address(args.Ranks), o.adjustments(args.Search)})
		})
	})
}
