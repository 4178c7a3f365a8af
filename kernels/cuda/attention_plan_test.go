package cuda

import (
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

func denseWork(sequences, length, heads int) attentionWork {
	rows := sequences * length
	return attentionWork{kernels.Capacity{Sequences: sequences, Queries: rows, Keys: rows}, heads, heads, true}
}

func TestAttentionPlansSuitTheWork(t *testing.T) {
	d := &device{multiprocessors: 132}
	for _, width := range []int{32, 64, 128} {
		for _, c := range []struct {
			name         string
			work         attentionWork
			long, splits bool
		}{
			{"short", denseWork(1024, 100, 4), false, false},
			{"one short", denseWork(1, 200, 2), false, false},
			{"long", denseWork(8, 8192, 16), true, false},
			{"one long", denseWork(1, 4096, 1), true, true},
		} {
			single, ok := d.planSinglePass(c.work, attentionShape{kernels.BF16, backward, width, 1})
			if ok != c.long || ok && (single.splits > 1) != c.splits || ok && single.longKeys == 0 {
				t.Errorf("%s, width %d: the single pass is %+v, %t", c.name, width, single, ok)
			}
			launches := 1
			if c.long && !c.splits && width <= narrowWidth {
				launches = 2
			}
			if plans := d.planForward(c.work, attentionShape{kernels.BF16, forward, width, 1}, true); len(plans) != launches || (plans[0].splits > 1) != c.splits {
				t.Errorf("%s, width %d: the forward pass is %+v", c.name, width, plans)
			}
		}
	}
}

func TestAttentionPlansCanBeLaunched(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	coin, upTo := func() bool { return random.IntN(2) == 0 }, func(bits int) int { return random.IntN(1 << random.IntN(bits+1)) }
	for range 5000 {
		d := &device{multiprocessors: 1 + upTo(8), ampere: random.IntN(4) == 0, deterministic: coin()}
		d.forced = forcedAttention{teams: random.IntN(4) == 0, splits: 4, longKeys: upTo(8)}
		w := denseWork(upTo(10), upTo(15), 1+upTo(5))
		if w.heads, w.softmax = w.keyHeads*(1+upTo(2)), coin(); coin() {
			w.Keys = upTo(17)
		}
		s, plain := attentionShape{kernels.BF16, forward, leastWidth << random.IntN(4), 1}, coin()
		plans := d.planForward(w, s, plain)
		if last := plans[len(plans)-1]; (len(plans) == 2) != (last.longKeys > 0) || last.splits != plans[0].splits || !plain && plans[0].shape != s {
			t.Fatalf("%+v, plain %t: the forward pass is %+v", w, plain, plans)
		}
		s.direction = backward
		plans = append(plans, d.plan(w, s, 1, 0))
		if single, ok := d.planSinglePass(w, s); ok {
			if plans = append(plans, single); d.deterministic {
				t.Fatalf("%+v takes a single pass in deterministic mode", w)
			}
		}
		for _, p := range plans {
			_, declared := sdpaKernels[p.shape]
			hopperOnly := p.shape.direction != forward && p.shape.direction != backward || p.tail > 0
			if !declared || d.ampere && hopperOnly || p.splits != floorPowerOfTwo(p.splits) || p.tail&(p.tail-1) != 0 || p.tail > schedule.LongestTail {
				t.Fatalf("%+v on Ampere %t: %+v", w, d.ampere, p)
			}
		}
	}
}

func TestShortHistoriesAndSingleRequestsTakeStrips(t *testing.T) {
	d := &device{multiprocessors: 132}
	capacity := func(sequences, rows int) kernels.Capacity {
		return kernels.Capacity{Sequences: sequences, Queries: rows, Keys: rows}
	}
	spanned := capacity(8192, 1<<16)
	spanned.Spans = 2
	for name, c := range map[string]struct {
		capacity kernels.Capacity
		way      direction
		width    int
		strips   bool
	}{
		"short histories":          {capacity(8192, 1<<16), backward, 64, true},
		"those with wide heads":    {capacity(8192, 1<<16), forward, 128, false},
		"those with spans":         {spanned, forward, 64, false},
		"one request":              {capacity(1, 256), forward, 32, true},
		"one history's gradient":   {capacity(1, 256), backward, 32, false},
		"one long history":         {capacity(1, 2048), forward, 32, false},
		"many of a hundred events": {capacity(1024, 1<<17), forward, 32, false},
	} {
		if got := d.takesStrips(attentionWork{c.capacity, 2, 2, false}, attentionShape{kernels.BF16, c.way, c.width, 1}); got != c.strips {
			t.Errorf("%s: strips are %v", name, got)
		}
	}
}

func TestManyMiddlingSequencesAreTakenWhole(t *testing.T) {
	d := &device{multiprocessors: 132}
	for name, c := range map[string]struct {
		work          attentionWork
		width         int
		biased, whole bool
	}{
		"many":                  {denseWork(1024, 100, 4), 64, false, true},
		"many with a bias":      {denseWork(128, 100, 8), 32, true, true},
		"too few to fill":       {denseWork(128, 100, 2), 32, true, false},
		"one head's bias":       {denseWork(4096, 100, 1), 64, true, false},
		"wide heads":            {denseWork(1024, 100, 4), 128, false, false},
		"long":                  {denseWork(1024, 1000, 4), 64, false, false},
		"nothing in a capacity": {denseWork(0, 0, 4), 64, false, false},
	} {
		c.work.Backward = true
		if _, got := d.planWholes(c.work, attentionShape{kernels.BF16, backward, c.width, 1}, c.biased); got != c.whole {
			t.Errorf("%s: whole sequences are %v", name, got)
		}
	}
}

func TestManyHeadsOfLongSequencesShareTilesOfTheBias(t *testing.T) {
	for name, c := range map[string]struct {
		work                 attentionWork
		width                int
		deterministic, tiled bool
	}{
		"many long":            {denseWork(128, 1024, 8), 64, false, true},
		"in deterministic":     {denseWork(128, 1024, 8), 64, true, false},
		"few heads":            {denseWork(128, 1024, 2), 64, false, false},
		"wide heads":           {denseWork(128, 1024, 8), 128, false, false},
		"short":                {denseWork(1024, 300, 8), 64, false, false},
		"too long to be tiled": {denseWork(8, 16384, 8), 64, false, false},
	} {
		d := &device{multiprocessors: 132, deterministic: c.deterministic}
		c.work.softmax = false
		plan, tiled := d.planTiledBias(c.work, attentionShape{kernels.BF16, backward, c.width, 1})
		if tiled != c.tiled || tiled && (plan.splits != 1 || plan.longKeys == 0) {
			t.Errorf("%s: the plan is %+v, %t", name, plan, tiled)
		}
	}
}

func TestPairsFillALastWave(t *testing.T) {
	d := &device{multiprocessors: 132}
	for work, want := range map[attentionWork]schedule.View{
		denseWork(11, 1408, 2):  schedule.Paired,
		denseWork(2, 4096, 2):   schedule.Usual, // whose jobs are split
		denseWork(16, 4096, 4):  schedule.Usual,
		denseWork(16, 1024, 32): schedule.Usual,
	} {
		if plans := d.planForward(work, attentionShape{kernels.BF16, forward, leastWidth, 1}, true); plans[0].view != want {
			t.Errorf("%+v: the forward pass is %+v", work, plans)
		}
	}
}
