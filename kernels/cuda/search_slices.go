package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

const (
	mostSliceItems = 8192 // kMostSliceItems in src/search/search_slices.cu
	mostPosted     = mostSliceItems / 2
	postedKeys     = 4 * mostPosted // of all queries
)

type sliceParams struct {
	search                           search
	results                          results
	posts                            driver.Pointer
	rest                             matrix
	sliceItems, places, postedPlaces int32
}

var (
	slicesKernel       = newKernel[sliceParams]("search_slices", "search_slices")
	slicesNarrowKernel = newKernel[sliceParams]("search_slices", "search_slices_narrow")
	searchPosts        = newConstant(func() []byte { return make([]byte, postedKeys*keyBytes) })
)

// searchSlices finds the best items in one launch, and reports whether it did. Each query then
// reads the items for itself, so there must be only one, or little for each block to read.
func (o *operation) searchSlices(s search, r results) bool {
	const (
		smallBytes      = 256 << 10
		sparePlaces     = 16
		mostKeysBytes   = 56 << 10
		leastSliceItems = 256 // and so the fewest threads, which must be as many as the slices
	)
	queries, items, keysBytes := int(s.extent.rows), int(s.itemCount), 2*int(r.capacity)*keyBytes
	most := min(o.multiprocessors/queries, leastSliceItems)
	if most == 0 || items == 0 || keysBytes > mostKeysBytes || o.sweepsAlways {
		return false
	}
	sliceItems := max(number.RoundUp(number.CeilDiv(items, most), 32), leastSliceItems)
	if sliceItems > mostSliceItems || queries > 1 && sliceItems*int(s.extent.cols)*kernels.BF16.Size() > smallBytes {
		return false
	}
	kernel, threads := slicesKernel, mostQueryThreads
	if s.extent.cols <= narrowItems {
		kernel, threads = slicesNarrowKernel, min(powerOfTwo(max(sliceItems, 4*int(r.k))), threads)
	}
	slices, places := number.CeilDiv(items, sliceItems), min(int(r.k), sliceItems)
	// Among slices that are alike, none has many more than its share of the best.
	posted := min(places, mostPosted/slices, postedKeys/(queries*slices), 3*int(r.k)/slices+sparePlaces)
	kernel.launch(o, driver.Grid{Blocks: slices, BlocksY: queries, Threads: threads, SharedBytes: keysBytes}, &sliceParams{
		search: s, results: r, posts: o.constant(searchPosts), rest: o.matrix(o.scratch(kernels.I64, queries, slices*(places-posted))),
		sliceItems: int32(sliceItems), places: int32(places), postedPlaces: int32(posted),
	})
	return true
}
