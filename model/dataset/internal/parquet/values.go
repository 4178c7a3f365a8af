package parquet

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

const daySeconds = 24 * 60 * 60

// spelling appends a Parquet value as a CSV file would spell it.
type spelling func(text []byte, value parquet.Value) []byte

func logicalType(columnType parquet.Type) format.LogicalTypeValue {
	if annotation := columnType.LogicalType(); annotation != nil {
		return annotation.Value
	}
	return nil
}

func speller(columnType parquet.Type, zone *time.Location) spelling {
	switch logical := logicalType(columnType).(type) {
	case *format.TimestampType:
		moment := momentOf(logical, zone)
		return func(text []byte, value parquet.Value) []byte { return spellMoment(text, moment(value)) }
	case *format.DateType:
		return func(text []byte, value parquet.Value) []byte {
			return time.Unix(int64(value.Int32())*daySeconds, 0).UTC().AppendFormat(text, time.DateOnly)
		}
	case *format.TimeType:
		return func(text []byte, value parquet.Value) []byte {
			return time.Time{}.Add(time.Duration(integerOf(value))*logical.Unit.Value.Duration()).AppendFormat(text, "15:04:05.999999")
		}
	case *format.DecimalType:
		const mostDigits = 76 // of a 256-bit decimal
		scale := min(max(int(logical.Scale), 0), mostDigits)
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
		return func(text []byte, value parquet.Value) []byte {
			number := new(big.Rat).SetFrac(unscaled(value), unit)
			if number.IsInt() { // warehouses export whole ids as DECIMAL(38,9)
				return number.Num().Append(text, 10)
			}
			return append(text, number.FloatString(scale)...)
		}
	case *format.UUIDType:
		return func(text []byte, value parquet.Value) []byte {
			id := value.ByteArray()
			return fmt.Appendf(text, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
		}
	case *format.IntType:
		if !logical.IsSigned {
			return func(text []byte, value parquet.Value) []byte {
				if value.Kind() == parquet.Int32 {
					return strconv.AppendUint(text, uint64(value.Uint32()), 10)
				}
				return strconv.AppendUint(text, value.Uint64(), 10)
			}
		}
	}
	return spellPhysical
}

func spellPhysical(text []byte, value parquet.Value) []byte {
	switch value.Kind() {
	case parquet.Boolean:
		return strconv.AppendBool(text, value.Boolean())
	case parquet.Int32, parquet.Int64:
		return strconv.AppendInt(text, integerOf(value), 10)
	case parquet.Float:
		return spellFloat(text, float64(value.Float()), 32)
	case parquet.Double:
		return spellFloat(text, value.Double(), 64)
	case parquet.Int96:
		return spellMoment(text, sparkMoment(value))
	}
	return append(text, value.ByteArray()...)
}

func momentOf(logical *format.TimestampType, zone *time.Location) func(parquet.Value) time.Time {
	unit := logical.Unit.Value.Duration()
	return func(value parquet.Value) (moment time.Time) {
		switch unit {
		case time.Millisecond:
			moment = time.UnixMilli(value.Int64())
		case time.Microsecond:
			moment = time.UnixMicro(value.Int64())
		default:
			moment = time.Unix(0, value.Int64())
		}
		if logical.IsAdjustedToUTC || zone == time.UTC {
			return moment
		}
		moment = moment.UTC()
		year, month, day := moment.Date()
		return time.Date(year, month, day, moment.Hour(), moment.Minute(), moment.Second(), moment.Nanosecond(), zone)
	}
}

// sparkMoment reads nanoseconds, then a Julian day.
func sparkMoment(value parquet.Value) time.Time {
	const julianDayOf1970 = 2440588
	words := value.Int96()
	return time.Unix((int64(words[2])-julianDayOf1970)*daySeconds, int64(words[1])<<32|int64(words[0]))
}

// spellMoment writes Unix seconds, which are quick to read, unless their size would give another unit.
func spellMoment(text []byte, moment time.Time) []byte {
	if seconds := moment.Unix(); seconds < 0 || seconds >= timeparse.LatestMicros/1e6 {
		return moment.UTC().AppendFormat(text, time.RFC3339Nano)
	}
	text = strconv.AppendInt(text, moment.Unix(), 10)
	point := len(text)
	text = strconv.AppendInt(text, 1e6+int64(moment.Nanosecond()/1e3), 10)
	text[point] = '.'
	return text
}

func isTimestamp(columnType parquet.Type) bool {
	if annotation := columnType.LogicalType(); annotation != nil {
		_, is := annotation.Value.(*format.TimestampType)
		return is
	}
	return columnType.Kind() == parquet.Int96
}

// asDate spells a timestamp so that it cannot pass for a number.
func asDate(spell spelling) spelling {
	return func(text []byte, value parquet.Value) []byte {
		spelt := spell(text, value)
		if seconds, err := strconv.ParseFloat(string(spelt[len(text):]), 64); err == nil {
			return time.Unix(int64(seconds), 0).UTC().AppendFormat(spelt[:len(text)], time.RFC3339)
		}
		return spelt
	}
}

// spellFloat writes 13853 for 13853.0 and nothing for NaN: pandas stores whole numbers with gaps so.
func spellFloat(text []byte, number float64, bits int) []byte {
	if math.IsNaN(number) {
		return text
	}
	return strconv.AppendFloat(text, number, 'f', -1, bits)
}

func integerOf(value parquet.Value) int64 {
	if value.Kind() == parquet.Int32 {
		return int64(value.Int32())
	}
	return value.Int64()
}

func unscaled(value parquet.Value) *big.Int {
	if value.Kind() == parquet.Int32 || value.Kind() == parquet.Int64 {
		return big.NewInt(integerOf(value))
	}
	digits := value.ByteArray()
	number := new(big.Int).SetBytes(digits)
	if len(digits) > 0 && digits[0] >= 0x80 { // two's complement
		number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return number
}

// isBinary finds bytes that the file does not call text. Hive and Impala store text so too.
func isBinary(columnType parquet.Type) bool {
	kind := columnType.Kind()
	return columnType.LogicalType() == nil && (kind == parquet.ByteArray || kind == parquet.FixedLenByteArray)
}

func isText(value []byte) bool {
	return utf8.Valid(value) && !bytes.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

func spellHex(text []byte, value parquet.Value) []byte {
	return hex.AppendEncode(text, value.ByteArray())
}
