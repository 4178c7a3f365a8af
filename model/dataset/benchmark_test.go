package dataset_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

// shopLog has events in order of time over a year, so users are interleaved.
type shopLog struct {
	events, users, items int
	format               string
}

const shopGroupRows = 1 << 18

// eachRow visits the events of the row group that starts at one.
func (s shopLog) eachRow(first int, visit func(user, item []byte, at time.Time)) {
	random, user, item := rand.New(rand.NewPCG(5, uint64(first))), []byte("u"), []byte("sku-")
	for i := first; i < min(first+shopGroupRows, s.events); i++ {
		user = strconv.AppendInt(user[:len("u")], int64(random.IntN(s.users)), 10)
		item = strconv.AppendInt(item[:len("sku-")], int64(random.IntN(1+random.IntN(s.items))), 10)
		visit(user, item, time.Unix(1.7e9+int64(i)*365*86400/int64(s.events), 0).UTC())
	}
}

func (s shopLog) text(first int) (text []byte) {
	if first == 0 && s.format == "csv" {
		text = []byte("user_id,item_id,event,timestamp\n")
	}
	s.eachRow(first, func(user, item []byte, at time.Time) {
		if s.format == "csv" {
			text = append(at.AppendFormat(fmt.Appendf(text, "%s,%s,view,", user, item), time.RFC3339), '\n')
		} else {
			text = fmt.Appendf(text, `{"user_id":"%s","item_id":"%s","event":"view","timestamp":%d}`+"\n", user, item, at.UnixMilli())
		}
	})
	return text
}

func (s shopLog) fill(group *parquet.ConcurrentRowGroupWriter, first int) (err error) {
	rows, texts, filled := make([]parquet.Row, 256), make([][]byte, 256), 0
	flush := func() {
		if err == nil {
			_, err = group.WriteRows(rows[:filled])
		}
		filled = 0
	}
	s.eachRow(first, func(user, item []byte, at time.Time) {
		text := append(append(texts[filled][:0], user...), item...)
		texts[filled], rows[filled] = text, append(rows[filled][:0],
			parquet.ByteArrayValue(text[:len(user)]).Level(0, 1, 0), parquet.ByteArrayValue(text[len(user):]).Level(0, 0, 1), parquet.Int64Value(at.UnixMilli()).Level(0, 0, 2))
		if filled++; filled == len(rows) {
			flush()
		}
	})
	flush()
	return err
}

// write makes several row groups at once, and adds them to the file in order.
func (s shopLog) write(t testing.TB, path string) {
	file := testkit.Must(os.Create(path))(t)
	rows := parquet.NewGenericWriter[flatRow](file, parquet.Compression(&parquet.Snappy))
	var writing errgroup.Group
	writing.SetLimit(runtime.GOMAXPROCS(0))
	last := make(chan struct{})
	close(last)
	for first := 0; first < s.events; first += shopGroupRows {
		turn, done, group := last, make(chan struct{}), rows.BeginRowGroup()
		last = done
		writing.Go(func() (err error) {
			defer close(done)
			if s.format != "parquet" {
				text := s.text(first)
				<-turn
				_, err = file.Write(text)
				return err
			}
			err = s.fill(group, first)
			if <-turn; err == nil {
				_, err = group.Commit()
			}
			return err
		})
	}
	if testkit.Check(t, writing.Wait()); s.format == "parquet" {
		testkit.Check(t, rows.Close())
	}
	testkit.Check(t, file.Close())
}

// BenchmarkRead writes up to 1.6 GB to the temporary folder. Peak memory is the
// process's, so it is a case's own only if that case is run alone.
func BenchmarkRead(b *testing.B) {
	for _, s := range []shopLog{
		{2e6, 1e5, 2e4, "csv"}, {2e6, 1e5, 2e4, "jsonl"}, {2e6, 1e5, 2e4, "parquet"},
		{20e6, 1e6, 2e5, "csv"}, {20e6, 1e6, 2e5, "jsonl"}, {20e6, 1e6, 2e5, "parquet"}, {100e6, 2e6, 1e6, "parquet"},
	} {
		b.Run(fmt.Sprintf("%dM/%s", s.events/1e6, s.format), func(b *testing.B) {
			paths := []string{filepath.Join(b.TempDir(), "log")}
			s.write(b, paths[0])
			before, _ := usage()
			for b.Loop() {
				if log := testkit.Must(dataset.Read(b.Context(), paths, dataset.Options{}))(b); log.Events() != s.events {
					b.Fatalf("read %d events", log.Events())
				}
			}
			if after, peakBytes := usage(); peakBytes > 0 {
				b.ReportMetric((after-before).Seconds()/float64(b.N), "cpu-s/op")
				b.ReportMetric(float64(peakBytes)/1e6, "peak-MB")
			}
		})
	}
}
