package cpu

import (
	"math"
	"math/bits"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
)

const (
	// searchRows is the most queries in a task.
	searchRows = 32 * vec.StripRows
	// bitmapItems is the number of items whose exclusions are marked at once.
	bitmapItems = 32 * blockCols
	bitmapWords = bitmapItems / 64
	// leastSliceItems keeps the merging of slices a small share of a search.
	leastSliceItems = 4 * blockCols
)

var notEligible = float32(math.NaN())

// search scores a block of queries against a block of items at a time.
type search struct {
	product
	op                string
	eligible          block
	offsets, excluded []int32
	live              liveCount
}

func (b *binding) search(args *kernels.Search) *search {
	first := min(args.First, args.Items.Rows)
	return &search{
		product{operand{values: b.matrix(args.Queries)}, operand{values: b.matrix(args.Items)}},
		b.op, block{first, args.Items.Rows - first},
		b.int32s(args.ExcludedOffsets), b.int32s(args.Excluded), b.live(args.Live),
	}
}

// liveQueries also checks the offsets of their exclusions, which only exist when the search runs.
func (s *search) liveQueries() (int, error) {
	queries := s.live.of(s.a.values.rows)
	for u := 0; u < queries && s.offsets != nil; u++ {
		if first, end := s.offsets[u], s.offsets[u+1]; first < 0 || end < first || int(end) > len(s.excluded) {
			return 0, invalid(s.op, "ExcludedOffsets give query %d the range %d to %d of %d ids", u, first, end, len(s.excluded))
		}
	}
	return queries, nil
}

func (s *search) exclusions(query int) []int32 {
	if s.offsets == nil {
		return nil
	}
	return s.excluded[s.offsets[query]:s.offsets[query+1]]
}

// cost counts the packing of the items as a strip of queries.
func (s *search) cost(queries int) int {
	return (queries + vec.StripRows) * s.eligible.count * (1 + s.a.values.cols/productsPerCost)
}

// slices is the number of parts into which the items are split, which is above one
// when the queries alone would leave threads idle. No part is shorter than least.
func (s *search) slices(p *pool, queries, least int) int {
	wanted := number.CeilDiv(p.share(s.cost(queries)), number.CeilDiv(queries, searchRows))
	return max(1, min(wanted, s.eligible.count/max(least, leastSliceItems)))
}

// each runs a task for every block of the queries and slice of the items.
func (s *search) each(p *pool, queries block, slices int, run func(memory scratch, queries, items block, slice int)) {
	blocks := number.CeilDiv(queries.count, searchRows)
	height := number.CeilDiv(queries.count, blocks)
	p.each(number.CeilDiv(queries.count, height)*slices, s.cost(queries.count), func(w *worker, task int) {
		some, slice := part(task/slices, height, queries.count), task%slices
		some.first += queries.first
		first, end := s.eligible.count*slice/slices, s.eligible.count*(slice+1)/slices
		run(w.scratch, some, block{s.eligible.first + first, end - first}, slice)
	})
}

// scan hands visit the scores of each query, counted from the block's first, against
// runs of items in rising order. An excluded item's score is NaN.
func (s *search) scan(memory scratch, queries, items block, visit func(query, firstItem int, scores []float32)) {
	scores := vec.Matrix{Data: take[float32](&memory, queries.count*blockCols), Stride: blockCols}
	bitmaps := take[uint64](&memory, queries.count*bitmapWords)
	for done := 0; done < items.count; done += blockCols {
		some := block{items.first + done, min(blockCols, items.count-done)}
		if done%bitmapItems == 0 {
			s.mark(bitmaps, queries, some.first)
		}
		s.multiply(memory, scores, vec.Matrix{}, queries, some, block{0, s.a.values.cols}, func(rows block) {
			for u := rows.first; u < rows.first+rows.count; u++ {
				row := scores.Row(u, blockCols)
				for i, word := range bitmaps[u*bitmapWords+done%bitmapItems/64:][:blockCols/64] {
					for ; word != 0; word &= word - 1 {
						row[i*64+bits.TrailingZeros64(word)] = notEligible
					}
				}
				visit(u, some.first, row[:some.count])
			}
		})
	}
}

// mark sets each query's bits for its exclusions among the bitmapItems from firstItem on.
func (s *search) mark(bitmaps []uint64, queries block, firstItem int) {
	clear(bitmaps)
	for u := range queries.count {
		for _, id := range s.exclusions(queries.first + u) {
			if at := int(id) - firstItem; at >= 0 && at < bitmapItems {
				bitmaps[u*bitmapWords+at/64] |= 1 << (at % 64)
			}
		}
	}
}
