package dataset_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

// writeShopLog has events in order of time over a year, so users are interleaved:
// one user for each 20 events, and one item for each 100.
func writeShopLog(b *testing.B, format string, events int) string {
	path := filepath.Join(b.TempDir(), "log")
	file := testkit.Must(os.Create(path))(b)
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(5, 6))
	var rows *parquet.GenericWriter[flatRow]
	switch format {
	case "parquet":
		rows = parquet.NewGenericWriter[flatRow](out, parquet.MaxRowsPerRowGroup(1<<18), parquet.Compression(&parquet.Snappy))
	case "csv":
		testkit.Must(out.WriteString("user_id,item_id,event,timestamp\n"))(b)
	}
	for i := range events {
		user, item := fmt.Sprint("u", random.IntN(events/20)), fmt.Sprint("sku-", random.IntN(1+random.IntN(events/100)))
		at := time.Unix(1.7e9+int64(i)*365*86400/int64(events), 0).UTC()
		var err error
		switch format {
		case "parquet":
			_, err = rows.Write([]flatRow{{&user, item, at.UnixMilli()}})
		case "csv":
			_, err = fmt.Fprintf(out, "%s,%s,view,%s\n", user, item, at.Format(time.RFC3339))
		default:
			_, err = fmt.Fprintf(out, `{"user_id":"%s","item_id":"%s","event":"view","timestamp":%d}`+"\n", user, item, at.UnixMilli())
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	if rows != nil {
		testkit.Check(b, rows.Close())
	}
	testkit.Check(b, out.Flush())
	testkit.Check(b, file.Close())
	return path
}

// BenchmarkRead writes up to 1.6 GB to the temporary folder. Peak memory is the
// process's, so it is a case's own only if that case is run alone.
func BenchmarkRead(b *testing.B) {
	for _, millions := range []int{2, 20} {
		for _, format := range []string{"csv", "jsonl", "parquet"} {
			b.Run(fmt.Sprintf("%dM/%s", millions, format), func(b *testing.B) {
				paths := []string{writeShopLog(b, format, millions*1e6)}
				before, _ := usage()
				for b.Loop() {
					if log := testkit.Must(dataset.Read(b.Context(), paths, dataset.Options{}))(b); log.Events() != millions*1e6 {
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
}
