package cpu

import (
	"cmp"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
)

const (
	// searchRows is the most queries in a task.
	searchRows = 32 * vec.StripRows
	// bitmapItems is the number of items whose eligibility is marked at once.
	bitmapItems = 32 * blockCols
	bitmapWords = bitmapItems / 64
	// leastSliceItems keeps the merging of slices a small share of a search.
	leastSliceItems = 4 * blockCols
)

// search scores a block of queries against a block of items at a time.
type search struct {
	product
	op       string
	eligible block
	live     liveCount
	scale    float32
	bias     []float32
	filter   filter
	boosts   boosts
	terms    terms
}

func (b *binding) search(args *kernels.Search) *search {
	first := min(args.First, args.Items.Rows)
	return &search{
		product: product{operand{values: b.matrix(args.Queries)}, operand{values: b.matrix(args.Items)}},
		op:      b.op, eligible: block{first, args.Items.Rows - first}, live: b.live(args.Live),
		scale: cmp.Or(args.Scale, 1), bias: b.floats(args.Bias),
		filter: filter{idLists{b.int32s(args.ExcludedOffsets), b.int32s(args.Excluded)}, viewOf[int32](b, args.Masks), b.int32s(args.MaskOf)},
		boosts: boosts{idLists{b.int32s(args.BoostOffsets), b.int32s(args.BoostMasks)}, b.floats(args.Boosts)},
		terms:  terms{idLists: idLists{b.int32s(args.TermOffsets), b.int32s(args.TermItems)}, values: b.floats(args.Terms)},
	}
}

// idLists is an optional list of ids for each query.
type idLists struct{ offsets, ids []int32 }

func (l idLists) check(op, field string, queries int) error {
	for u := 0; u < queries && l.offsets != nil; u++ {
		if first, end := l.span(u); first < 0 || end < first || end > len(l.ids) {
			return invalid(op, "%s give query %d the range %d to %d of %d ids", field, u, first, end, len(l.ids))
		}
	}
	return nil
}

func (l idLists) span(query int) (first, end int) {
	if l.offsets == nil {
		return 0, 0
	}
	return int(l.offsets[query]), int(l.offsets[query+1])
}

func (l idLists) of(query int) []int32 {
	first, end := l.span(query)
	return l.ids[first:end]
}

// start counts the live queries, and checks and prepares their lists, which only exist when the search runs.
func (s *search) start(d *device) (queries int, err error) {
	queries = s.live.of(s.a.values.rows)
	if err := cmp.Or(s.filter.excluded.check(s.op, "ExcludedOffsets", queries), s.boosts.check(s.op, "BoostOffsets", queries), s.terms.check(s.op, "TermOffsets", queries)); err != nil {
		return 0, err
	}
	return queries, s.terms.sort(d, queries)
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
// runs of items in rising order. A barred item's score is NaN, and a run of nothing
// else may be left out.
func (s *search) scan(memory scratch, queries, items block, visit func(query, firstItem int, scores []float32)) {
	scores := vec.Matrix{Data: take[float32](&memory, queries.count*blockCols), Stride: blockCols}
	bitmaps := take[uint64](&memory, queries.count*bitmapWords)
	for done := 0; done < items.count; done += blockCols {
		some := block{items.first + done, min(blockCols, items.count-done)}
		if done%bitmapItems == 0 {
			for u := range queries.count {
				s.filter.mark(bitmaps[u*bitmapWords:][:bitmapWords], queries.first+u, some.first)
			}
		}
		barred := func(u int) bitmap { return bitmaps[u*bitmapWords+done%bitmapItems/64:][:blockCols/64] }
		wanted := false
		for u := 0; u < queries.count && !wanted; u++ {
			wanted = !barred(u).full()
		}
		if !wanted {
			continue
		}
		s.multiply(memory, scores, vec.Matrix{}, queries, some, block{0, s.a.values.cols}, func(rows block) {
			for u := rows.first; u < rows.first+rows.count; u++ {
				if bits := barred(u); !bits.full() {
					row := scores.Row(u, blockCols)
					s.adjust(row[:some.count], queries.first+u, some.first)
					bits.strike(row)
					visit(u, some.first, row[:some.count])
				}
			}
		})
	}
}

// adjust turns a query's dot products with the items from firstItem on into scores.
func (s *search) adjust(scores []float32, query, firstItem int) {
	if s.scale != 1 {
		vec.Scale(scores, scores, s.scale)
	}
	if s.bias != nil {
		vec.Add(scores, scores, s.bias[firstItem:])
	}
	s.boosts.add(scores, &s.filter, query, firstItem)
	if s.terms.offsets != nil {
		s.terms.add(scores, query, firstItem)
	}
}
