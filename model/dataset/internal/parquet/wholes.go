package parquet

import (
	"math"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// wholes gives a column's times as numbers, which saves spelling and parsing them. The size of a number is its unit,
// so a timestamp can be given only within the years that its unit stands for.
type wholes struct {
	least, end int64 // of the stored number
	scale      int64 // keeps milliseconds from passing for a date in digits
	narrow     bool
	moment     func(parquet.Value) time.Time // set if the stored number is not Unix time
}

const leastMicros = 1e14

// wholesOf returns nil for a type that must be spelt.
func wholesOf(columnType parquet.Type, zone *time.Location) *wholes {
	switch logical := logicalType(columnType).(type) {
	case *format.TimestampType:
		if !logical.IsAdjustedToUTC && zone != time.UTC {
			return &wholes{moment: momentOf(logical, zone)}
		}
		switch logical.Unit.Value.Duration() {
		case time.Millisecond:
			return &wholes{least: leastMicros / 1e3, end: timeparse.LatestMicros / 1e3, scale: 1e3}
		case time.Microsecond:
			return &wholes{least: leastMicros, end: timeparse.LatestMicros, scale: 1}
		}
		return &wholes{least: leastMicros * 1e3, end: math.MaxInt64, scale: 1}
	case nil, *format.IntType:
		switch columnType.Kind() {
		case parquet.Int32, parquet.Int64:
			return &wholes{end: math.MaxInt64, scale: 1, narrow: columnType.Kind() == parquet.Int32}
		case parquet.Int96:
			return &wholes{moment: sparkMoment}
		}
	}
	return nil
}

// convert reports whether every value has a number.
func (w *wholes) convert(numbers []int64, values []parquet.Value) bool {
	for i := range values {
		if w.moment != nil {
			moment := w.moment(values[i])
			if numbers[i] = moment.UnixMicro(); moment.Unix() < leastMicros/1e6 || moment.Unix() >= timeparse.LatestMicros/1e6 {
				return false
			}
			continue
		}
		stored := values[i].Int64()
		if w.narrow {
			stored = int64(int32(stored))
		}
		if numbers[i] = stored * w.scale; stored < w.least || stored >= w.end {
			return false
		}
	}
	return true
}

// arePlain reports whether the stored values are 64-bit counts from 1970.
func (w *wholes) arePlain() bool { return w.moment == nil && !w.narrow }

// scaleAll is convert for those.
func (w *wholes) scaleAll(numbers, stored []int64) bool {
	for i, value := range stored {
		if numbers[i] = value * w.scale; value < w.least || value >= w.end {
			return false
		}
	}
	return true
}
