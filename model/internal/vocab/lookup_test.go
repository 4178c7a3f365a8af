package vocab

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLongIDsThatShareAKeyAreToldApart(t *testing.T) {
	const known, alike = "an id that is hashed", "another that is hashed"
	x, _ := newIndex([]string{alike, "short"})
	x.ids[0] = known // as if it had the other's hash
	items := make([]int32, 3)
	if all := x.findList(items, []string{alike, "short", ""}); all || !slices.Equal(items, []int32{-1, 1, -1}) {
		t.Errorf("got items %v, and that all are known: %v", items, all)
	}
}

func BenchmarkFindList(b *testing.B) {
	for _, format := range []string{"%d", "%036d"} {
		for _, count := range []int{4_000, 1_000_000} {
			ids, asked := make([]string, count), make([]string, 100_000)
			for i := range ids {
				ids[i] = fmt.Sprintf(format, i)
			}
			for i := range asked {
				asked[i] = fmt.Sprintf(format, rand.IntN(count))
			}
			x, _ := newIndex(ids)
			items := make([]int32, len(asked))
			b.Run(fmt.Sprintf("%d ids of %d bytes", count, len(ids[count-1])), func(b *testing.B) {
				for b.Loop() {
					x.findList(items, asked)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(asked)), "ns/id")
			})
		}
	}
}
