package spread

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"
)

func TestByKeyKeepsEachKeysOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	type value struct{ key, index int32 }
	random := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		runtime.GOMAXPROCS(1 + random.IntN(9))
		keys := make([][]int32, random.IntN(3000))
		got, want := make([][]int32, 5000), make([][]int32, 5000)
		for index := range keys {
			for range random.IntN(4) {
				key := random.Int32N(1 + random.Int32N(int32(len(want))))
				keys[index], want[key] = append(keys[index], key), append(want[key], int32(index))
			}
		}
		ByKey(len(keys), time.Duration(random.IntN(50_000)), func(index int, values *Keyed[value]) {
			for _, key := range keys[index] {
				values.Add(key, value{key, int32(index)})
			}
		}, func(values []value) {
			for _, v := range values {
				got[v.key] = append(got[v.key], v.index)
			}
		})
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("%d indices on %d cores came in another order", len(keys), runtime.GOMAXPROCS(0))
		}
	}
}
