package dataset

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model/dataset/internal/scan"
)

// order is a number of Options.Order. It has two parts, since a float would round a long serial number.
type order struct {
	whole    int64
	fraction float64
}

func parseOrder(text []byte) (order, error) {
	if whole, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return order{whole: whole}, nil
	}
	number, isNumber := parseNumber(string(text))
	if !isNumber || math.Abs(number) >= math.MaxInt64 || scan.IsRounded(scan.PlainNumber(text)) {
		return order{}, fmt.Errorf("%s is not a plain number such as 12 or 0.5, which Options.Order needs for every event", scan.Excerpt(text))
	}
	whole, fraction := math.Modf(number)
	return order{int64(whole), fraction}, nil
}

func (o order) compare(other order) int {
	return cmp.Or(cmp.Compare(o.whole, other.whole), cmp.Compare(o.fraction, other.fraction))
}

func (o order) put(words []uint32) {
	fraction := math.Float64bits(o.fraction)
	words[0], words[1], words[2], words[3] = uint32(o.whole), uint32(o.whole>>32), uint32(fraction), uint32(fraction>>32)
}

func orderAt(words []uint32) order {
	return order{int64(words[0]) | int64(words[1])<<32, math.Float64frombits(uint64(words[2]) | uint64(words[3])<<32)}
}

// hasTies reports whether some user has two events in one second.
func (l *Log) hasTies() bool {
	for user := range l.Users {
		times := l.History(user).Times
		for i := 1; i < len(times); i++ {
			if times[i] == times[i-1] {
				return true
			}
		}
	}
	return false
}

// historySorter keeps its buffers from one history to the next.
type historySorter struct {
	places []int // where each event goes
	keys   []uint64

	times   []int64
	numbers []int32
}

// sort is stable. The orders may be nil.
func (s *historySorter) sort(history History, orders []order) {
	times := history.Times
	earliest, indexBits := slices.Min(times), bits.Len(uint(len(times)))
	// Where a time and an index fit in one number, sorting needs no calls.
	packed := orders == nil && bits.Len64(uint64(slices.Max(times)-earliest))+indexBits <= 64
	s.keys = s.keys[:0]
	for i, time := range times {
		key := uint64(i)
		if packed {
			key |= uint64(time-earliest) << indexBits
		}
		s.keys = append(s.keys, key)
	}
	if packed {
		slices.Sort(s.keys)
	} else {
		slices.SortFunc(s.keys, func(a, b uint64) int {
			if times[a] == times[b] && orders != nil {
				return cmp.Or(orders[a].compare(orders[b]), cmp.Compare(a, b))
			}
			return cmp.Or(cmp.Compare(times[a], times[b]), cmp.Compare(a, b))
		})
	}
	s.places = number.Resized(s.places, len(times))
	for place, key := range s.keys {
		s.places[key&(1<<indexBits-1)] = place
	}
	permute(history.Times, s.places, &s.times)
	permute(history.Items, s.places, &s.numbers)
	permute(history.Actions, s.places, &s.numbers)
	permute(history.Cells, s.places, &s.numbers)
}

// permute moves the rows of a column, which has the same number of values for each place.
func permute[T any](column []T, places []int, spare *[]T) {
	*spare = append((*spare)[:0], column...)
	if len(column) <= len(places) {
		for i, value := range *spare {
			column[places[i]] = value
		}
		return
	}
	width := len(column) / len(places)
	for i, place := range places {
		copy(column[place*width:][:width], (*spare)[i*width:])
	}
}
