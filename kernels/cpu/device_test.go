package cpu

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/hostmemory"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
)

func TestResultsDoNotDependOnThreads(t *testing.T) {
	run := func(threads int) *rig {
		r := newRig(t, threads)
		workloads := append(r.step([]int{310, 0, 1, 97, 200, 5, 96, 48, 400}), r.product("Deep", kernels.NT, 200, 300, 520, true))
		for _, w := range workloads {
			must(t, w.run())
		}
		return r
	}
	serial := run(1)
	for _, threads := range []int{2, 13} {
		for i, tensor := range run(threads).tensors {
			if !bytes.Equal(tensor.Buffer.(*buffer).data, serial.tensors[i].Buffer.(*buffer).data) {
				t.Errorf("tensor %d, %v, differs between 1 and %d threads", i, tensor, threads)
			}
		}
	}
}

func TestPoolRunsEveryTaskOnce(t *testing.T) {
	p := newPool(5)
	for round := range 300 {
		runs := make([]atomic.Int32, round%40)
		p.each(len(runs), math.MaxInt32, func(w *worker, task int) {
			w.scratch[0]++ // the race detector sees two threads on one worker
			runs[task].Add(1)
		})
		for task := range runs {
			if n := runs[task].Load(); n != 1 {
				t.Fatalf("round %d ran task %d %d times", round, task, n)
			}
		}
		if round%10 == 0 {
			time.Sleep(linger) // the next job meets helpers as they leave
		}
	}
}

func TestPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if report, _ := recover().(string); !strings.Contains(report, "a bug") {
			t.Errorf("recovered %q", report)
		}
	}()
	newPool(4).each(100, math.MaxInt32, func(*worker, int) { panic("a bug") })
}

func TestCorruptSearchOffsetsAreRefused(t *testing.T) {
	r := newRig(t, 2)
	for _, offsets := range [][]int32{{-1, 0}, {2, 1}, {0, 3}} {
		search := kernels.Search{Queries: r.normal(1, 4), Items: r.normal(5, 4), ExcludedOffsets: r.list(offsets...), Excluded: r.list(1, 2)}
		kerneltest.Refused(t, r.TopK(kernels.TopK{Search: search, IDs: r.list(0), Scores: r.normal(1, 1)}), "ExcludedOffsets")
		kerneltest.Refused(t, r.Rank(kernels.Rank{Search: search, Targets: r.list(0), Ranks: r.list(0)}), "ExcludedOffsets")
		search = kernels.Search{Queries: search.Queries, Items: search.Items, TermOffsets: r.list(offsets...), TermItems: r.list(1, 2), Terms: r.normal(1, 2)}
		kerneltest.Refused(t, r.TopK(kernels.TopK{Search: search, IDs: r.list(0), Scores: r.normal(1, 1)}), "TermOffsets")
		kerneltest.Refused(t, r.Rank(kernels.Rank{Search: search, Targets: r.list(0), Ranks: r.list(0)}), "TermOffsets")
	}
}

func TestLiveIsClamped(t *testing.T) {
	r := newRig(t, 2)
	ones := filled(r, kernels.F32, 3, 1, func(int) float32 { return 1 })
	for live, want := range map[int32]float32{math.MinInt32: 0, -1: 0, 2: 2, 4: 3, math.MaxInt32: 3} {
		sum := filled(r, kernels.F32, 1, 1, func(int) float32 { return 0 })
		must(t, r.ColumnSum(kernels.ColumnSum{X: ones, Sum: sum, Live: r.list(live)}))
		got, err := kernels.Download[float32](r.device, sum)
		must(t, err)
		if got[0] != want {
			t.Errorf("Live = %d counted %v rows, want %v", live, got[0], want)
		}
	}
}

func TestTopKInSeveralWaves(t *testing.T) {
	const items, queries = 40_000, waveKeys/40_000 + 3
	r := newRig(t, 3)
	// Even queries score an item by its id, and odd ones by minus that.
	args := kernels.TopK{
		Search: kernels.Search{
			Queries: filled(r, kernels.F32, queries, 1, func(u int) float32 { return float32(1 - u%2*2) }),
			Items:   filled(r, kernels.F32, items, 1, func(id int) float32 { return float32(id) }),
		},
		IDs: r.ids(queries, items, 1), Scores: r.normal(queries, items),
	}
	must(t, r.TopK(args))
	ids, err := kernels.Download[int32](r.device, args.IDs)
	must(t, err)
	for u, row := range slices.Collect(slices.Chunk(ids, items)) {
		if u%2 == 0 {
			slices.Reverse(row)
		}
		for place, id := range row {
			if int(id) != place {
				t.Fatalf("query %d has item %d where %d belongs", u, id, place)
			}
		}
	}
}

func TestBuffersAreOwnedAndAlive(t *testing.T) {
	r := newRig(t, 1)
	args := kernels.Copy{From: r.normal(2, 3), To: r.normal(2, 3)}
	kerneltest.Refused(t, open(t, 1).Copy(args), "another device")

	program, err := r.Record(func() error {
		kerneltest.Refused(t, r.Wait(), "inside Record")
		return r.Copy(args)
	})
	must(t, err)
	must(t, program.Run())
	args.From.Buffer.Free()
	kerneltest.Refused(t, program.Run(), "buffers was freed")
	kerneltest.Refused(t, r.Copy(args), "was freed")
	program.Free()
	kerneltest.Refused(t, program.Run(), "program was freed")

	must(t, r.Close())
	args.To.Buffer.Free()
	kerneltest.Refused(t, r.Copy(args), "closed")
	if held := r.Allocated(); held != 0 {
		t.Errorf("a closed device holds %d bytes", held)
	}
}

func TestAllocPastTheHost(t *testing.T) {
	d := open(t, 1)
	before := d.Allocated()
	for _, size := range []int{hostmemory.Unknown + 1, math.MaxInt} {
		var short *kernels.OutOfMemoryError
		if _, err := d.Alloc(size); !errors.As(err, &short) || short.Needed != size || short.Free >= size {
			t.Errorf("Alloc(%d) gave %v", size, err)
		}
	}
	if d.Allocated() != before {
		t.Errorf("refused requests left %d bytes allocated", d.Allocated()-before)
	}
}
