package learnt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/transducer/transducer/internal/spread"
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
	for _, d := range r.days {
		days = append(days, d.last, d.count, int64(d.digest), int64(min(len(d.prints), 1)))
	}
	coded := make([][]byte, len(r.days))
	spread.Each(runtime.GOMAXPROCS(0), len(r.days), func(_, i int) { coded[i] = encodePrints(r.days[i].prints) })
	prints := bytes.Join(coded, nil)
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
	var coded [][]byte
	for row := range slices.Chunk(days, dayColumns) {
		d, size := day{summary: summary{row[0], row[1], uint64(row[2])}}, 0
		if d.count < 1 || len(r.days) > 0 && dayOf(d.last) <= dayOf(r.days[len(r.days)-1].last) {
			return nil, malformed
		}
		for left := d.count; row[3] != 0 && left > 0; size++ {
			if size == len(rest) {
				return nil, malformed
			}
			left -= int64(1 - rest[size]>>7) // a varint ends at a byte without its top bit
		}
		r.days, coded, rest = append(r.days, d), append(coded, rest[:size]), rest[size:]
	}
	var overflows atomic.Bool
	spread.Each(runtime.GOMAXPROCS(0), len(r.days), func(_, i int) {
		if d := &r.days[i]; len(coded[i]) > 0 {
			if d.prints = decodePrints(coded[i], d.count); d.prints == nil {
				overflows.Store(true)
			}
		}
	})
	if len(rest) > 0 || overflows.Load() {
		return nil, malformed
	}
	return r, nil
}

func encodePrints(prints []uint32) []byte {
	coded, before := make([]byte, 0, 3*len(prints)), uint32(0)
	for _, print := range prints {
		coded, before = binary.AppendUvarint(coded, uint64(print-before)), print
	}
	return coded
}

// decodePrints returns nil if one does not fit 32 bits.
func decodePrints(coded []byte, count int64) []uint32 {
	prints, print := make([]uint32, count), uint64(0)
	for i := range prints {
		step, size := binary.Uvarint(coded)
		if print += step; size <= 0 || max(step, print) > math.MaxUint32 {
			return nil
		}
		prints[i], coded = uint32(print), coded[size:]
	}
	return prints
}
