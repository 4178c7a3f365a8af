package spread

import (
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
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

func TestAnAsideLeavesSomeCores(t *testing.T) {
	const cores = 8
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	defer Hold()()
	var working atomic.Int32
	finish := Start(200, time.Second, func(int, int) {
		if now := working.Add(1); now > cores-2 {
			t.Errorf("%d goroutines work on it", now)
		}
		time.Sleep(100 * time.Microsecond)
		working.Add(-1)
	})
	Ranges(100, time.Second, func(int, int) { runtime.Gosched() }) // whose helpers then look for more
	finish()
}

func TestHelpersEndUnderAHoldThatDoesNot(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	defer Hold()()
	if j := await(math.MaxInt); j != nil {
		t.Error("a job is open after its end")
	}
}
