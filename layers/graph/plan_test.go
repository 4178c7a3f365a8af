package graph_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/layers/graph"
)

// chain copies an input through twenty values.
type chain struct {
	*graph.Plan
	in, out *graph.Value
}

func newChain(t *testing.T, arena *graph.Arena, info kernels.Info, length int) chain {
	b := graph.NewBuilder(info)
	c := chain{in: b.Input("in", kernels.F32, length)}
	c.out = c.in
	for range 20 {
		c.out = copied(b, c.out, kernels.F32, false)
	}
	b.Output(c.out)
	c.Plan = testkit.Must(b.Lower(arena))(t)
	return c
}

func (c chain) carry(t *testing.T, value float32) {
	t.Helper()
	want := slices.Repeat([]float32{value}, c.in.Cols)
	copy(graph.Fill[float32](c.Plan, c.in, len(want)), want)
	testkit.Check(t, errors.Join(c.Start(), c.Download()))
	if !slices.Equal(graph.Row[float32](c.Plan, c.out, 0), want) {
		t.Errorf("the chain of width %d lost %v", c.in.Cols, value)
	}
}

func TestPlansShareOneReusedArena(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		spy := &kerneltest.Spy{Device: device}
		arena := graph.NewArena(spy)
		small, large := newChain(t, arena, device.Info(), 64), newChain(t, arena, device.Info(), 4096)
		spy.Buffers = nil
		for round := range 3 {
			small.carry(t, float32(round)) // recorded before the arena grows, and run again after
			large.carry(t, float32(-round))
		}
		if len(spy.Buffers) != 2 || spy.Buffers[1].Size() != 2*4096*4 {
			t.Errorf("%d arenas; the last should hold just two values", len(spy.Buffers))
		}
		if spy.Writes != 6 || spy.Reads != 6 {
			t.Errorf("6 runs made %d writes and %d reads", spy.Writes, spy.Reads)
		}
	})
}

func TestPlanRunsAgainAfterOutOfMemory(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		spy := &kerneltest.Spy{Device: device}
		arena := graph.NewArena(spy)
		small, large := newChain(t, arena, device.Info(), 64), newChain(t, arena, device.Info(), 1<<18)
		small.carry(t, 1)
		spy.Limit = device.Allocated() + 1<<20
		if short, found := errors.AsType[*kernels.OutOfMemoryError](large.Run()); !found || short.Needed != 2<<20 {
			t.Errorf("got %v, want a need of 2 MiB", short)
		}
		small.carry(t, 2)
	})
}

func TestUploadSkipsLargeGaps(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		const length = 1 << 16
		spy, b := &kerneltest.Spy{Device: device}, graph.NewBuilder(device.Info())
		first, second := b.Input("first", kernels.F32, length), b.Input("second", kernels.F32, length)
		outs := list{copied(b, first, kernels.F32, false), copied(b, second, kernels.F32, false)}
		b.Output(outs...)
		plan := testkit.Must(b.Lower(graph.NewArena(spy)))(t)
		for filled, writes := range map[int]int{3: 2, length - 3: 1} {
			graph.Fill[float32](plan, first, filled)[filled-1] = 5
			graph.Fill[float32](plan, second, filled)[filled-1] = 7
			spy.Writes = 0
			testkit.Check(t, errors.Join(plan.Start(), plan.Download()))
			if graph.Row[float32](plan, outs[0], 0)[filled-1] != 5 || graph.Row[float32](plan, outs[1], 0)[filled-1] != 7 || spy.Writes != writes {
				t.Errorf("%d elements: they did not arrive, or not in %d writes but %d", filled, writes, spy.Writes)
			}
		}
	})
}

// Each filling follows a Start at once, and the inputs that it leaves alone keep their values.
func TestPinnedInputsAreNotChangedUnderARun(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		const length = 1 << 18
		spy, b := &kerneltest.Spy{Device: device}, graph.NewBuilder(device.Info())
		steady, changing := b.Input("steady", kernels.F32, 8), b.Input("changing", kernels.F32, length)
		outs := list{copied(b, steady, kernels.F32, false), copied(b, changing, kernels.F32, false)}
		b.Output(outs...)
		plan := testkit.Must(b.Lower(graph.NewArena(spy)))(t)
		defer plan.Free()
		graph.Fill[float32](plan, steady, 1)[0] = -1
		for run := range 5 {
			testkit.Check(t, plan.BeginFill())
			graph.Fill[float32](plan, changing, length)[length-1] = float32(run)
			testkit.Check(t, plan.DownloadPart(nil, 0, func() { testkit.Check(t, plan.Start()) }))
			first, last := graph.Row[float32](plan, outs[0], 0)[0], graph.Row[float32](plan, outs[1], 0)[length-1]
			if run > 0 && (first != -1 || last != float32(run-1)) || spy.Writes > 0 {
				t.Fatalf("the run before number %d gave %v and %v, after %d writes", run, first, last, spy.Writes)
			}
		}
	})
}

type counted struct {
	alive map[int]bool
	key   int
}

func (c counted) Free() { delete(c.alive, c.key) }

func TestCacheKeepsWhatIsUsed(t *testing.T) {
	var cache graph.Cache[int, counted]
	alive, builds := map[int]bool{}, 0
	build := func(key int) (counted, error) {
		alive[key] = true
		builds++
		return counted{alive, key}, nil
	}
	for key := 1; key <= 200; key++ {
		testkit.Must(cache.Get(0, build))(t)
		if got := testkit.Must(cache.Get(key, build))(t); got.key != key || !alive[0] || len(alive) > 32 {
			t.Fatalf("key %d gave %d, with %d alive", key, got.key, len(alive))
		}
	}
	if cache.Free(); builds != 201 || len(alive) != 0 {
		t.Errorf("%d builds, and %d plans left", builds, len(alive))
	}
}

func TestCapacity(t *testing.T) {
	for count, want := range map[int]int{0: 1, 1: 1, 2: 2, 3: 4, 1024: 1024, 1025: 2048} {
		if got := graph.Capacity(count); got != want {
			t.Errorf("Capacity(%d) = %d", count, got)
		}
	}
}
