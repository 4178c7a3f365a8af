package bench

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model/dataset"
)

// jobLog is a year of events in the order of time, each a function of its number. Some users and items have far
// more than others, and half of a user's events are among the items of one taste, so that there is something to learn.
type jobLog struct{ events, users, items int }

const (
	itemsPerTaste = 1000
	// As in Arrow's writer, a row group's ids are plain once their dictionary is full.
	groupRows, dictionaryBytes = 1 << 20, 1 << 20
	logStart                   = 1_700_000_000
	logSeconds                 = 365 * 24 * 60 * 60
)

func (l jobLog) event(index int) (user, item int, seconds int64) {
	first, second := keyed.Mix(uint64(2*index)), keyed.Mix(uint64(2*index+1))
	x, y := float64(first>>11)/(1<<53), float64(second>>11)/(1<<53)
	user, item = int(float64(l.users)*x*math.Sqrt(x)), int(float64(l.items)*y*y*y)
	if tastes := max(l.items/itemsPerTaste, 1); second&1 == 0 {
		item = min(item-item%tastes+user%tastes, l.items-1)
	}
	return user, item, logStart + int64(float64(index)/float64(l.events)*logSeconds)
}

// The ids are scrambled, so that their order says nothing of how common they are.
func (l jobLog) appendUser(id []byte, user int) []byte { return appendID(id, "u", user, l.users) }
func (l jobLog) appendItem(id []byte, item int) []byte { return appendID(id, "sku-", item, l.items) }

func appendID(id []byte, prefix string, index, count int) []byte {
	const prime = 2_654_435_761 // above any count
	return strconv.AppendInt(append(id, prefix...), int64(index)*prime%int64(count), 10)
}

// facts are what a log is known to hold, apart from any reader.
type facts struct {
	userEvents, itemEvents []int32
	samples                []dataset.Event // all of the events of some users, oldest first
}

// write makes row groups on all cores, and adds them to a Parquet file in order.
func (l jobLog) write(ctx context.Context, path string, sampledUsers int) (_ *facts, err error) {
	type row struct {
		User string `parquet:"user_id,dict"`
		Item string `parquet:"item_id,dict"`
		Time int64  `parquet:"timestamp,timestamp(millisecond)"`
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	writer := parquet.NewGenericWriter[row](file, parquet.Compression(&parquet.Snappy), parquet.DictionaryMaxBytes(dictionaryBytes))
	known := &facts{userEvents: make([]int32, l.users), itemEvents: make([]int32, l.items)}
	writing, ctx := errgroup.WithContext(ctx)
	writing.SetLimit(runtime.GOMAXPROCS(0))
	last := make(chan struct{})
	close(last)
	for first := 0; first < l.events && ctx.Err() == nil; first += groupRows {
		turn, done, group := last, make(chan struct{}), writer.BeginRowGroup()
		last = done
		writing.Go(func() error {
			defer close(done)
			samples, err := l.fill(group, first, number.CeilDiv(l.users, sampledUsers), known)
			if <-turn; err == nil {
				known.samples = append(known.samples, samples...)
				_, err = group.Commit()
			}
			return cmp.Or(err, ctx.Err())
		})
	}
	if err := cmp.Or(ctx.Err(), writing.Wait()); err != nil {
		return nil, err
	}
	return known, writer.Close()
}

// fill writes and counts the row group that starts at an event. It returns the events of about one in so many users.
func (l jobLog) fill(group *parquet.ConcurrentRowGroupWriter, first, every int, known *facts) (samples []dataset.Event, err error) {
	const atOnce = 1024
	var columns [3][]parquet.Value
	var users, items [atOnce]int
	ids := make([]byte, 0, 32*atOnce)
	for end := min(first+groupRows, l.events); first < end; first += atOnce {
		ids, columns = ids[:0], [3][]parquet.Value{columns[0][:0], columns[1][:0], columns[2][:0]}
		count := min(atOnce, end-first)
		for i := range count {
			var seconds int64
			users[i], items[i], seconds = l.event(first + i)
			start := len(ids)
			ids = l.appendUser(ids, users[i])
			middle := len(ids)
			ids = l.appendItem(ids, items[i])
			for column, value := range [...]parquet.Value{parquet.ByteArrayValue(ids[start:middle]), parquet.ByteArrayValue(ids[middle:]), parquet.Int64Value(1000 * seconds)} {
				columns[column] = append(columns[column], value)
			}
			if isSampled(users[i], every) {
				samples = append(samples, dataset.Event{User: string(ids[start:middle]), Item: string(ids[middle:]), Time: time.Unix(seconds, 0)})
			}
		}
		for i := range count {
			atomic.AddInt32(&known.userEvents[users[i]], 1)
			atomic.AddInt32(&known.itemEvents[items[i]], 1)
		}
		for column, writer := range group.ColumnWriters() {
			if _, err := writer.WriteRowValues(columns[column]); err != nil {
				return nil, err
			}
		}
	}
	return samples, group.Flush()
}

// isSampled goes by a hash, since users at even steps could all have one taste.
func isSampled(user, every int) bool { return keyed.Mix(uint64(user))%uint64(every) == 0 }

// withAtLeast counts the users or items that have so many events.
func withAtLeast(events []int32, least int32) (count int) {
	for _, own := range events {
		if own >= least {
			count++
		}
	}
	return count
}
