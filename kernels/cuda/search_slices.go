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
	search     search
	results    results
	posts      driver.Pointer
	sliceItems int32
}

var (
	slicesKernel       = newKernel[sliceParams]("search_slices", "search_slices")
	slicesNarrowKernel = newKernel[sliceParams]("search_slices", "search_slices_narrow")
	searchPosts        = newConstant(func() []byte { return make([]byte, postedKeys*keyBytes) })
)

// searchSlices finds the best items in one launch, and reports whether it did. Each query then
// reads the items for itself, so there must be only one, or little for each block to read.
func (o *operation) searchSlices(s search, r results) bool {
	const smallBytes, leastSliceItems = 256 << 10, 256
	queries, items, k := int(s.extent.rows), int(s.itemCount), int(r.k)
	most, keysBytes := min(o.multiprocessors/queries, mostPosted/k, postedKeys/(queries*k)), 2*int(r.capacity)*keyBytes
	if most == 0 || items == 0 || keysBytes > mostPosted*keyBytes || o.sweepsAlways {
		return false
	}
	sliceItems := max(number.RoundUp(number.CeilDiv(items, most), 32), leastSliceItems)
	fillsCard := queries == 1 && 4*most >= 3*o.multiprocessors
	if sliceItems > mostSliceItems || !fillsCard && sliceItems*int(s.extent.cols)*kernels.BF16.Size() > smallBytes {
		return false
	}
	kernel, threads := slicesKernel, mostQueryThreads
	if s.extent.cols <= narrowItems {
		kernel, threads = slicesNarrowKernel, min(powerOfTwo(sliceItems), threads)
	}
	kernel.launch(o, driver.Grid{Blocks: number.CeilDiv(items, sliceItems), BlocksY: queries, Threads: threads, SharedBytes: keysBytes},
		&sliceParams{s, r, o.constant(searchPosts), int32(sliceItems)})
	return true
}
