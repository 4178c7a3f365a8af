package cuda

import (
	"cmp"
	"math/bits"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

const (
	searchBytes = 256 << 20 // the most maxima and keys held at once, unless one query has more
	sharedKeys  = 8192      // the most that a block keeps in shared memory
	spareKeys   = 32        // candidates beyond twice k that wait before they are sorted and cut to k
	keyBytes    = 8
	narrowItems = 64 // columns, up to which a warp scores 32 items at a time, and not 8
	// A block that has a multiprocessor to itself ends sooner with more threads. Small ones hide each other's waits.
	mostQueryThreads, leastQueryThreads = 512, 128
	muchRescoring                       = 192 << 10 // bytes a query, from which larger blocks end more evenly
)

// lists is Lists in src/search/search_scores.cuh.
type lists struct {
	offsets, ids driver.Pointer
	capacity     int64
}

func (o *operation) lists(offsets, ids kernels.Tensor) lists {
	return lists{o.address(offsets), o.address(ids), int64(ids.Cols)}
}

// search is Search in src/search/search_scores.cuh.
type search struct {
	queries, items                  matrix
	extent                          extent
	bias                            driver.Pointer
	masks                           matrix
	maskOf                          driver.Pointer
	excluded, boostMasks, termItems lists
	boosts, terms                   driver.Pointer
	firstItem, itemCount, maskRows  int32
	scale                           float32
}

func (o *operation) search(s kernels.Search) search {
	return search{
		queries: o.matrix(o.input(s.Queries)), items: o.matrix(o.input(s.Items)), extent: o.extent(s.Queries, s.Live),
		bias: o.address(s.Bias), masks: o.matrix(s.Masks), maskOf: o.address(s.MaskOf),
		excluded: o.lists(s.ExcludedOffsets, s.Excluded), boostMasks: o.lists(s.BoostOffsets, s.BoostMasks), termItems: o.lists(s.TermOffsets, s.TermItems),
		boosts: o.address(s.Boosts), terms: o.address(s.Terms),
		firstItem: int32(s.First), itemCount: int32(s.Items.Rows), maskRows: int32(s.Masks.Rows), scale: cmp.Or(s.Scale, 1),
	}
}

// results is Results in src/search/search_select.cuh.
type results struct {
	ids, scores               matrix
	excludedScores            driver.Pointer
	places, k, capacity, bins uint32
}

func (o *operation) results(args kernels.TopK) results {
	k := max(min(args.IDs.Cols, args.Items.Rows), 1)
	bins := powerOfTwo(max(2*k, 32))
	return results{
		ids: o.matrix(args.IDs), scores: o.matrix(args.Scores), excludedScores: o.address(args.ExcludedScores),
		places: uint32(args.IDs.Cols), k: uint32(k), capacity: uint32(max(bins, 2*k+spareKeys+mostQueryThreads)), bins: uint32(bins),
	}
}

type selectParams struct {
	search                    search
	maxima, keys              matrix
	results                   results
	firstQuery, groups, shift int32
}

type targetParams struct {
	search                search
	items, targets, ranks driver.Pointer
}

var (
	selectKernel       = newKernel[selectParams]("search", "search_select")
	selectNarrowKernel = newKernel[selectParams]("search", "search_select_narrow")
	targetKernel       = newKernel[targetParams]("search", "search_target")
)

// queryGrid has a block for each query.
func (d *device) queryGrid(queries, leastThreads int) driver.Grid {
	threads := mostQueryThreads
	for threads > leastThreads && queries*threads > d.multiprocessors*mostQueryThreads {
		threads /= 2
	}
	return driver.Grid{Blocks: queries, Threads: threads}
}

func powerOfTwo(atLeast int) int { return 1 << bits.Len(uint(atLeast-1)) }

// groupSize chooses the items to a maximum that cost the least: small groups
// have more maxima to write and read, and large ones more items to score again.
func (f *sweepForm) groupSize(items, width, k int) int {
	const (
		spoilt      = 10 // groups whose best item is excluded, as a guess
		maximumCost = 6  // of a byte of maxima, which is written and read in short pieces, against one of an item
	)
	bytes := func(size int) int {
		return maximumCost*kernels.F32.Size()*items/size + (k+spoilt)*size*width*kernels.BF16.Size()
	}
	if bytes(f.run) < bytes(f.run*runsPerWarp) {
		return f.run
	}
	return f.run * runsPerWarp
}

func (d *device) TopK(args kernels.TopK) error {
	return d.run(check.TopK(args, kernels.BF16), func(o *operation) {
		if args.Queries.Rows == 0 {
			return
		}
		if s, r := o.search(args.Search), o.results(args); !o.searchSlices(s, r) {
			o.searchGroups(s, r)
		}
	})
}

// searchGroups finds the best score of each group of items, and then the best items in the best groups.
func (o *operation) searchGroups(s search, r results) {
	queries, items, width, keys := int(s.extent.rows), int(s.itemCount), int(s.extent.cols), 2*int(r.capacity)
	form := sweepFormFor(width)
	size := form.groupSize(items, width, int(r.k))
	padded := form.rounds(items) * form.roundItems() / size
	step := min(max(searchBytes/(padded*kernels.F32.Size()+keys*keyBytes), 1), queries)
	step = number.CeilDiv(queries, number.CeilDiv(queries, step))
	params := selectParams{
		search: s, maxima: o.matrix(o.scratch(kernels.F32, step, padded)), results: r,
		groups: int32(number.CeilDiv(items, size)), shift: int32(bits.TrailingZeros(uint(size))),
	}
	kernel, sharedBytes := selectKernel, keys*keyBytes
	if width <= narrowItems {
		kernel = selectNarrowKernel
	}
	if keys > sharedKeys {
		params.keys, sharedBytes = o.matrix(o.scratch(kernels.I64, step, keys)), 0
	}
	threads := leastQueryThreads
	if int(r.k)*size*width*kernels.BF16.Size() > muchRescoring {
		threads *= 2
	}
	for first := 0; first < queries; first += step {
		count := min(step, queries-first)
		o.sweepMaxima(form, s, first, count, params.maxima, size == form.run)
		grid := o.queryGrid(count, threads)
		grid.SharedBytes, params.firstQuery = sharedBytes, int32(first)
		kernel.launch(o, grid, &params)
	}
}

func (d *device) Rank(args kernels.Rank) error {
	return d.run(check.Rank(args, kernels.BF16), func(o *operation) {
		queries := args.Queries.Rows
		if queries == 0 {
			return
		}
		targets := o.scratch(kernels.I32, queries, vectorBytes/kernels.I32.Size())
		params := targetParams{o.search(args.Search), o.address(args.Targets), o.address(targets), o.address(args.Ranks)}
		targetKernel.launch(o, o.queryGrid(queries, leastQueryThreads), &params)
		o.sweepCounts(sweepFormFor(args.Queries.Cols), params.search, params.targets, params.ranks)
	})
}
