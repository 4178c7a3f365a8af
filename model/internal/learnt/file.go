package learnt

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/weights"
)

// A record is two tensors. One has a row for each day: its newest time, its count, its digest, and 1 if
// it has fingerprints. The other has those, as varints of the difference from the day's one before.
const (
	daysSuffix   = ".days"
	printsSuffix = ".fingerprints"
	dayColumns   = 4
)

// Store adds a record, unless it is nil, to a file's tensors.
func (r *Record) Store(tensors map[string]weights.Tensor, name string) {
	if r == nil {
		return
	}
	var days []int64
	var prints []byte
	for _, d := range r.days {
		days = append(days, d.last, d.count, int64(d.digest), int64(min(len(d.prints), 1)))
		before := uint32(0)
		for _, print := range d.prints {
			prints, before = binary.AppendUvarint(prints, uint64(print-before)), print
		}
	}
	tensors[name+daysSuffix], tensors[name+printsSuffix] = weights.FromInt64(days, len(r.days), dayColumns), weights.FromBytes(prints)
}

// Load is the reverse of Store.
func Load(tensors map[string]weights.Tensor, name string) (*Record, error) {
	table, found := tensors[name+daysSuffix]
	if !found {
		return nil, nil
	}
	malformed := fmt.Errorf("tensors %q and %q are not a record of events", name+daysSuffix, name+printsSuffix)
	days, err := table.Int64()
	if err != nil || len(days)%dayColumns != 0 {
		return nil, malformed
	}
	r, rest := &Record{}, tensors[name+printsSuffix].Data
	for row := range slices.Chunk(days, dayColumns) {
		d, exact := day{summary: summary{row[0], row[1], uint64(row[2])}}, row[3] != 0
		if d.count < 1 || exact && d.count > int64(len(rest)) || len(r.days) > 0 && dayOf(d.last) <= dayOf(r.days[len(r.days)-1].last) {
			return nil, malformed
		}
		if exact {
			d.prints = make([]uint32, d.count)
		}
		var print uint64
		for i := range d.prints {
			step, size := binary.Uvarint(rest)
			if print += step; size <= 0 || max(step, print) > math.MaxUint32 {
				return nil, malformed
			}
			d.prints[i], rest = uint32(print), rest[size:]
		}
		r.days = append(r.days, d)
	}
	if len(rest) > 0 {
		return nil, malformed
	}
	return r, nil
}
