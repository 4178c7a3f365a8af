package spread

import (
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// Callers overlap, so that lingering helpers move between their jobs.
func TestRangesCoverEachIndexOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	var callers sync.WaitGroup
	for caller := range uint64(3) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(caller, 1))
			for range 300 {
				visits, cost := make([]int, random.IntN(200)), time.Duration(random.IntN(2000))*time.Microsecond
				[]func(int, time.Duration, func(int, int)){Ranges, Aside}[random.IntN(2)](len(visits), cost, func(first, end int) {
					for i := first; i < end; i++ {
						visits[i]++
					}
				})
				for i, count := range visits {
					if count != 1 {
						t.Errorf("index %d of %d was visited %d times at a cost of %v", i, len(visits), count, cost)
						return
					}
				}
			}
		})
	}
	callers.Wait()
}

func TestAPanicInAnyRangeReachesTheCaller(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	defer func() {
		if report, _ := recover().(string); !strings.Contains(report, "a fault") {
			t.Errorf("got the panic %q", report)
		}
	}()
	Ranges(100, time.Second, func(int, int) {
		runtime.Gosched() // so that helpers take some
		panic("a fault")
	})
}
