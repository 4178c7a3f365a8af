package train

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/recipe"
)

// Items are the events' own numbers here, so that a target shows which event it is.
func TestWindowsPredictEachEventOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var h timeline
		now := int64(1)
		for event := range 1 + random.IntN(30) {
			now += random.Int64N(2)
			h.Items, h.Times = append(h.Items, int32(event)), append(h.Times, now)
		}
		trainer := &Trainer{}
		config := &trainer.contents.Config
		config.MaxLen, config.Windows, config.Predict = 1+random.IntN(8), recipe.AllWindows, []string{"", recipe.PredictBasket}[random.IntN(2)]
		since := random.Int64N(2) * random.Int64N(12)
		trainer.contents.Provenance.Since = since
		late := since != 0 && config.Predict == "" // some older events have only just arrived
		for _, time := range h.Times[:len(h.Times)*int(min(since, 1))] {
			h.fresh = append(h.fresh, time >= since || late && random.IntN(4) == 0)
		}
		trainer.windows = trainer.newWindows()

		var rows, want []int
		for _, e := range trainer.windows.cut(nil, h, 0) {
			e.targets = make([]int32, e.rows())
			(&nextItem{Trainer: trainer}).chooseTargets(1, &e)
			if e.rows() > config.MaxLen || since != 0 && e.first > 0 && e.counted-e.first < config.MaxLen/2 {
				t.Fatalf("%+v of %v is too long or lacks context", e, trainer.windows)
			}
			for position, target := range e.targets {
				if row, event := e.first+position, int(target-arch.FirstItemRow); target != noTarget {
					rows = append(rows, row)
					if next := nextEvent(h.Times, row, trainer.windows.basket); h.Times[event] != h.Times[next] || !trainer.windows.basket && event != next {
						t.Fatalf("row %d of %v predicts event %d", row, h.Times, event)
					}
				}
			}
		}
		for row := range h.Times {
			if next := nextEvent(h.Times, row, trainer.windows.basket); next < len(h.Times) && h.isFresh(next) {
				want = append(want, row)
			}
		}
		if slices.Sort(rows); !slices.Equal(rows, want) {
			t.Fatalf("%+v of %v: rows %v have targets, want %v", trainer.windows, h.Times, rows, want)
		}
	}
}

func nextEvent(times []int64, row int, basket bool) int {
	next := row + 1
	for basket && next < len(times) && times[next] == times[row] {
		next++
	}
	return next
}

func TestEveryEligibleItemOfABasketBecomesATarget(t *testing.T) {
	history := dataset.History{Items: []int32{2, 0, 1, 2, 3}, Times: []int64{1, 2, 2, 2, 2}}
	for onlyNew, want := range map[bool][]int32{false: {1, 2, 3}, true: {1, 3}} {
		trainer := &Trainer{windows: windows{length: 4, stride: 4, basket: true, onlyNew: onlyNew, retired: 1}}
		e := trainer.windows.cut(nil, timeline{History: history}, 0)[0]
		e.targets = make([]int32, e.rows())
		var picked []int32
		for step := range int64(50) {
			(&nextItem{Trainer: trainer}).chooseTargets(step, &e)
			picked = append(picked, e.targets[0]-arch.FirstItemRow)
		}
		if slices.Sort(picked); !slices.Equal(slices.Compact(picked), want) {
			t.Errorf("the targets were %v, want %v; item 0 is retired, and 2 a repeat", picked, want)
		}
	}
}

func TestRepeatsAloneGiveNothingNewToPredict(t *testing.T) {
	repeats := dataset.History{Items: []int32{1, 2, 2, 1}, Times: []int64{1, 1, 2, 3}}
	if examples := (windows{length: 4, stride: 4, all: true, basket: true, onlyNew: true}).cut(nil, timeline{History: repeats}, 0); len(examples) > 0 {
		t.Errorf("there are %d examples", len(examples))
	}
}

func TestAllWindowsTrainOnWholeHistories(t *testing.T) {
	config, split := smallConfig(t), splitOf(t, cyclicEvents(3, 100), dataset.HoldoutLast)
	for windows, want := range map[string]int{"last": 3 * config.MaxLen, "all": 3 * 98} {
		config.Windows = windows
		if _, steps := trained(t, config, split, onCPU); len(steps) != 1 || steps[0].Tokens != want {
			t.Errorf("%s: %+v, want %d tokens", windows, steps, want)
		}
	}
}
