package dataset

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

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

// sortHistories orders events by their microseconds and then by orders, if there are any. It keeps whole seconds.
func (l *Log) sortHistories(orders []order) {
	var sorting sync.WaitGroup
	workers := runtime.GOMAXPROCS(0)
	for worker := range workers {
		sorting.Go(func() {
			var sorter historySorter
			for user := worker * len(l.Users) / workers; user < (worker+1)*len(l.Users)/workers; user++ {
				history := l.History(user)
				if orders != nil {
					sorter.orders = orders[l.offsets[user]:l.offsets[user+1]]
				}
				sorter.sort(history)
				for i, micros := range history.Times {
					history.Times[i] = time.UnixMicro(micros).Unix()
				}
			}
		})
	}
	sorting.Wait()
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

type timedIndex struct {
	time  int64
	index int
}

// historySorter keeps its buffers from one history to the next.
type historySorter struct {
	orders []order // of the history's events, or nil
	sorted []timedIndex
	old    []int32
}

func (s *historySorter) sort(history History) {
	if s.orders == nil && slices.IsSorted(history.Times) {
		return
	}
	s.sorted = s.sorted[:0]
	for i, time := range history.Times {
		s.sorted = append(s.sorted, timedIndex{time, i})
	}
	slices.SortFunc(s.sorted, func(a, b timedIndex) int {
		switch {
		case a.time != b.time:
			return cmp.Compare(a.time, b.time)
		case s.orders != nil:
			return cmp.Or(s.orders[a.index].compare(s.orders[b.index]), a.index-b.index)
		}
		return a.index - b.index
	})
	for i, event := range s.sorted {
		history.Times[i] = event.time
	}
	for _, column := range [][]int32{history.Items, history.Actions, history.Cells} {
		width := len(column) / len(s.sorted)
		s.old = append(s.old[:0], column...)
		for i := 0; i < len(s.sorted) && width > 0; i++ {
			copy(column[i*width:][:width], s.old[s.sorted[i].index*width:])
		}
	}
}
