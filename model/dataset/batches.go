package dataset

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// unusual is the number of a text that may be missing or wrong. Its record is added as one of a table would be.
const unusual = -1

// batchNumberer numbers a column of a batch, and a dictionary only once.
type batchNumberer struct {
	numberer
	dictionary []int32 // the number of each text of the part's
	ofTexts    []int32
	ofRecords  []int32
}

// AddBatch adds the events of several records.
func (r *partReader) AddBatch(columns []schema.Column, records, first int) (int, error) {
	l := r.layout
	roles := [...]int{userText: l.User, itemText: l.Item, actionText: schema.Absent, labelText: l.Label}
	if r.acted {
		roles[actionText] = l.Action
	}
	// A condition may drop most rows, whose ids are then not worth keeping.
	byColumn := len(l.Tested)+len(l.Kept)+len(l.TextLists) == 0 && l.Order == schema.Absent && l.TimeOfDay == schema.Absent &&
		max(slices.Max(roles[:]), l.Time) < l.Width && r.acted == (l.Action != schema.Absent)
	var numbers [firstCellText][]int32
	for kind, column := range roles {
		if byColumn && column != schema.Absent {
			numbers[kind] = r.numberColumn(&r.batches[kind], &columns[slices.Index(r.used, column)], records)
		}
	}
	var times *schema.Column
	if i := slices.Index(r.used, l.Time); i >= 0 {
		times = &columns[i]
	}
	unusuals := [len(numbers)]int{-1, -1, -1, -1} // the next of each column
	for record := 0; record < records; {
		end := record
		if byColumn {
			end = min(records, record+chunkEvents-len(r.micros))
			for kind, column := range numbers {
				if column != nil && unusuals[kind] < record {
					unusuals[kind] = nextUnusual(column, record)
				}
				if column != nil {
					end = min(end, unusuals[kind])
				}
			}
		}
		if end > record {
			if taken, err := r.addRun(&numbers, times, record, end, first); err != nil {
				return taken, err
			}
			record = end
			continue
		}
		for i, column := range r.used {
			r.cells[column] = columns[i].Cell(record)
		}
		if r.whole = nil; times != nil && times.Wholes != nil {
			r.whole = &times.Wholes[record]
		}
		if err := r.AddCells(r.cells, first+record); err != nil {
			return record, err
		}
		record++
	}
	return records, nil
}

func nextUnusual(numbers []int32, from int) int {
	if i := slices.Index(numbers[from:], unusual); i >= 0 {
		return from + i
	}
	return len(numbers)
}

// addRun adds records that have no unusual text, and fit in the chunk. It returns the one at which it failed.
func (r *partReader) addRun(numbers *[firstCellText][]int32, times *schema.Column, from, end, first int) (record int, err error) {
	g := r.gatherer
	allMicros := append(g.micros, make([]int64, end-from)...)
	micros := allMicros[len(g.micros):]
	for record = from; record < end && times != nil; record++ {
		if times.Wholes != nil {
			record += r.times.ReadUnix(micros[record-from:], times.Wholes[record:end])
			if record == end {
				break
			}
			micros[record-from], err = r.times.ReadWhole(times.Wholes[record], g.events+record-from, first+record)
		} else {
			micros[record-from], err = r.times.Read(times.Cell(record), g.events+record-from, first+record)
		}
		if err != nil {
			err = fmt.Errorf("column %s: %w", r.layout.Name(r.layout.Time), err)
			break
		}
	}
	if times == nil {
		record = end
	}
	g.notePlaces(first+from, record-from)
	for kind, column := range numbers {
		if column != nil {
			g.texts[kind].numbers = append(g.texts[kind].numbers, column[from:record]...)
		}
	}
	g.micros, g.events, r.records = allMicros[:len(g.micros)+record-from], g.events+record-from, r.records+record-from
	if len(g.micros) == chunkEvents {
		err = g.nextChunk()
	}
	return record, err
}

func (r *partReader) numberColumn(n *batchNumberer, column *schema.Column, records int) []int32 {
	byCode := &n.ofTexts
	if n.ofTexts = n.ofTexts[:0]; column.IsDictionary {
		byCode = &n.dictionary
	}
	for texts := len(column.Starts); len(*byCode) < texts; {
		r.addTexts(&n.numberer, column, len(*byCode), min(texts, len(*byCode)+chunkEvents))
		*byCode = append(*byCode, n.take()...)
	}
	if column.Codes == nil {
		return *byCode
	}
	numbers, known := number.Resized(n.ofRecords, records), *byCode
	for record, code := range column.Codes {
		if numbers[record] = unusual; code != schema.Null {
			numbers[record] = known[code]
		}
	}
	n.ofRecords = numbers
	return numbers
}

func (r *partReader) addTexts(n *numberer, column *schema.Column, from, end int) {
	ends, mayBePlain := column.Ends[from:end], r.options.Missing == nil
	for i, start := range column.Starts[from:end] {
		if key, ok := plainKey(column.Bytes[start:], ends[i]-start); ok && mayBePlain {
			n.addShort(key)
		} else if text := column.Text(from + i); !r.isMissing(text) && checkID(text) == nil && !schema.IsPrintedList(text) {
			n.add(text)
		} else {
			n.numbers = append(n.numbers, unusual)
		}
	}
}

// plainKey reads, in two words, a short text that needs no trimming or checks: ASCII without spaces or control
// characters, which starts as neither a list nor a null. More bytes must follow it.
func plainKey(bytes []byte, length uint32) (key slot, ok bool) {
	const lowest, topBits = 0x2121212121212121, 0x8080808080808080
	if length-1 >= shortBytes || len(bytes) < 16 || bytes[0] == '[' || bytes[0] == databaseNull[0] {
		return slot{}, false
	}
	headMask, tailMask := uint64(1)<<(8*length)-1, uint64(1)<<(8*(max(length, 8)-8))-1
	head, tail := binary.LittleEndian.Uint64(bytes)&headMask, binary.LittleEndian.Uint64(bytes[8:])&tailMask
	return slot{head: head, tail: uint32(tail) | length<<24}, ((head|(head-lowest))&headMask|(tail|(tail-lowest))&tailMask)&topBits == 0
}
