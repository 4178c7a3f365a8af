package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// These are as in src/search/search_sweep.cu.
const (
	sweepWarps   = 4
	runsPerWarp  = 4
	sweepQueries = 16 // of a strip
)

type sweepParams struct {
	search                                   search
	maxima                                   matrix
	targets, ranks                           driver.Pointer
	firstQuery, endQuery, blockQueries, fine int32
}

// sweepForm is the pair of kernels that score all items of some widths.
type sweepForm struct {
	width          int // the most, to which it pads the queries in shared memory; 0 for any, and none there
	run            int // neighbouring items whose scores one lane holds
	blocks         int // that a multiprocessor has registers for
	maxima, counts kernel[sweepParams]
}

func newSweepForm(name string, width, run, blocks int) sweepForm {
	return sweepForm{width, run, blocks, newKernel[sweepParams]("search_sweep", "search_maxima_"+name), newKernel[sweepParams]("search_sweep", "search_counts_"+name)}
}

var sweepForms = [...]sweepForm{
	newSweepForm("64", 64, 16, 3), newSweepForm("128", 128, 8, 3), newSweepForm("256", 256, 8, 2), newSweepForm("512", 512, 4, 2), newSweepForm("wide", 0, 8, 2),
}

func sweepFormFor(width int) *sweepForm {
	i := 0
	for i < len(sweepForms)-1 && sweepForms[i].width < width {
		i++
	}
	return &sweepForms[i]
}

func (f *sweepForm) roundItems() int      { return sweepWarps * runsPerWarp * f.run }
func (f *sweepForm) rounds(items int) int { return max(number.CeilDiv(items, f.roundItems()), 1) }

// sweepMaxima writes, for count queries, the best score of each run of items if fine, or else of each warp's runs.
func (o *operation) sweepMaxima(f *sweepForm, s search, first, count int, maxima matrix, fine bool) {
	staged := 1
	if fine {
		staged = sweepWarps
	}
	o.sweep(f, f.maxima, staged, &sweepParams{search: s, maxima: maxima, firstQuery: int32(first), endQuery: int32(first + count), fine: number.Bit(fine)})
}

// sweepCounts adds to each query's rank the number of scores that reach its target's.
func (o *operation) sweepCounts(f *sweepForm, s search, targets, ranks driver.Pointer) {
	o.sweep(f, f.counts, 2, &sweepParams{search: s, targets: targets, ranks: ranks, endQuery: s.extent.rows})
}

// sweep gives a block as many queries as it can hold, so that the items are read the fewest times,
// unless that would leave multiprocessors idle. Beside its row and rules, a query takes so many vectors.
func (o *operation) sweep(f *sweepForm, kernel kernel[sweepParams], vectors int, p *sweepParams) {
	const (
		reservedBytes = 1 << 10 // by the driver, for each block
		mostStrips    = 32
	)
	queryBytes := f.width*kernels.BF16.Size() + (1+vectors)*vectorBytes
	slots, rounds, strips := o.multiprocessors*f.blocks, f.rounds(int(p.search.itemCount)), number.CeilDiv(int(p.endQuery-p.firstQuery), sweepQueries)
	most := min((o.maxSharedBytes()/f.blocks-reservedBytes)/queryBytes/sweepQueries, mostStrips)
	held := min(most, number.CeilDiv(strips, max(slots/rounds, 1)))
	parts := number.CeilDiv(strips, held)
	p.blockQueries = int32(number.CeilDiv(strips, parts) * sweepQueries)
	kernel.launch(o, driver.Grid{Blocks: parts * min(max(slots/parts, 1), rounds), Threads: sweepWarps * 32, SharedBytes: int(p.blockQueries) * queryBytes}, p)
}
