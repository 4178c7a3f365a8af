package spread

import (
	"cmp"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
)

func TestSortFuncGivesOneCoresOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 12 {
		runtime.GOMAXPROCS(1 + random.IntN(9))
		count, kinds := random.IntN(1<<(6+round)), 1<<random.IntN(20)
		counts, got := make([]int, count), make([]int, count)
		for i := range counts {
			counts[i], got[i] = random.IntN(kinds), i
		}
		compare := func(a, b int) int { return cmp.Or(counts[b]-counts[a], a-b) }
		want := slices.SortedFunc(slices.Values(got), compare)
		if SortFunc(got, compare); !slices.Equal(got, want) {
			t.Fatalf("%d values of %d kinds have another order on %d cores", count, kinds, runtime.GOMAXPROCS(0))
		}
	}
}
