package cpu

import (
	"fmt"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
	"github.com/transducer/transducer/kernels/internal/mask"
)

// A schedule is the batch with its mask worked out: the two sides of its band and its
// alignment, then each of batchLists after its length, and then in the same way the
// visible spans of each row of Q, unless the band is the whole mask.
const (
	bandWords = 3
	spanWords = 2
	listCount = 7
)

func batchLists(b *kernels.Batch) [listCount]*[]int32 {
	return [...]*[]int32{
		&b.Queries.Offsets, &b.Queries.Lengths, &b.Keys.Offsets, &b.Keys.Lengths, &b.Pages.Offsets, &b.Pages.Lengths, &b.Pages.IDs,
	}
}

func (d *device) ScheduleLen(c kernels.Capacity) int {
	if check.Capacity(c) != nil {
		return 0
	}
	return bandWords + listCount*(c.Sequences+2) + c.Pages + 1 + spanWords*c.Spans*c.Queries
}

func (d *device) AppendSchedule(dst []int32, capacity kernels.Capacity, batch kernels.Batch) ([]int32, error) {
	if err := check.Batch(capacity, &batch); err != nil {
		return dst, err
	}
	before, after := mask.Band(&batch.Mask)
	var topLeft int32
	if batch.Mask.TopLeft {
		topLeft = 1
	}
	dst = append(dst, int32(before), int32(after), topLeft)
	for _, list := range batchLists(&batch) {
		dst = append(append(dst, int32(len(*list))), *list...)
	}
	each := mask.SpansPerQuery(&batch)
	words := spanWords * each * rowsOf(batch.Queries)
	dst = append(append(dst, int32(words)), make([]int32, words)...)
	if words > 0 {
		spans := number.View[kernels.Span](dst[len(dst)-words:])
		for index := range mask.Count(&batch) {
			s := mask.Of(&batch, index)
			var room [8]kernels.Span
			visible := room[:]
			for query := range s.Queries.Len() {
				visible = s.AppendVisible(visible[:0], query)
				copy(spans[(s.Queries.Start+query)*each:], visible)
			}
		}
	}
	return dst, nil
}

// rowsOf is the number of rows up to the end of the last slot.
func rowsOf(slots kernels.Slots) int {
	if len(slots.Offsets) == 0 {
		return 0
	}
	return int(slots.Offsets[len(slots.Offsets)-1])
}

// schedule is a view of a schedule's words.
type schedule struct {
	batch         kernels.Batch // its Mask has only TopLeft and Spans: rising ones for each row, then empty ones
	before, after int           // the band, which counts only without spans
	spansPerQuery int
	pageSize      int
}

// read checks the words again, since anything may have been written to them.
func (s *schedule) read(op string, words []int32, capacity kernels.Capacity) error {
	*s = schedule{before: int(words[0]), after: int(words[1]), pageSize: capacity.PageSize}
	s.batch.Mask.TopLeft = words[2] != 0
	words = words[bandWords:]
	var spans []int32
	lists := batchLists(&s.batch)
	for _, list := range append(lists[:], &spans) {
		if len(words) == 0 || words[0] < 0 || int(words[0]) >= len(words) {
			return invalid(op, "Schedule is corrupt: a list passes its end")
		}
		if length := words[0]; length > 0 {
			*list = words[1:][:length]
		}
		words = words[1+len(*list):]
	}
	s.batch.Mask.Spans = number.View[kernels.Span](spans)
	if err := check.Batch(capacity, &s.batch); err != nil {
		return fmt.Errorf("%s: Schedule is corrupt: %w", op, err)
	}
	if s.batch.Keys.Offsets == nil {
		s.batch.Keys = s.batch.Queries
	}
	s.spansPerQuery = mask.SpansPerQuery(&s.batch)
	return nil
}

// sequence is one sequence of a schedule. Its queries and keys count from its own first.
type sequence struct {
	mask.Sequence
	*schedule
	index int
}

func (s *schedule) sequence(index int) sequence { return sequence{mask.Of(&s.batch, index), s, index} }

func (s *sequence) spans(query int) []kernels.Span {
	return s.batch.Mask.Spans[(s.Queries.Start+query)*s.spansPerQuery:][:s.spansPerQuery]
}

// reach is the least block that holds what some queries see of some keys.
func (s *sequence) reach(queries, keys block) (seen block) {
	if s.spansPerQuery == 0 && queries.count > 0 {
		return between(s.Position(queries.first)-s.before, s.Position(queries.end())+s.after).within(keys)
	}
	for query := queries.first; query < queries.end(); query++ {
		for _, span := range s.spans(query) {
			seen = seen.cover(between(int(span.Start), int(span.End)).within(keys))
		}
	}
	return seen
}

// cacheRow is the row of the cache that holds a cached key.
func (s *sequence) cacheRow(key int) int {
	return int(s.Pages[key/s.pageSize])*s.pageSize + key%s.pageSize
}

// keyRow is the row of K and V that holds a key that is not cached.
func (s *sequence) keyRow(key int) int { return s.Keys.Start + key - s.Cached }
