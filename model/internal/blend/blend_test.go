package blend

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/internal/vocab"
)

func randomHistory(random *rand.Rand, items int32, events int) (h History) {
	h.Now = 1e9
	for range events {
		h.Now += random.Int64N(2) * random.Int64N(9*day)
		h.Items, h.Times = append(h.Items, random.Int32N(items)), append(h.Times, h.Now)
	}
	h.Now += random.Int64N(day)
	return h
}

func eventsOf(h History) (events []Event) {
	for i, item := range h.Items {
		events = append(events, Event{Item: item, Time: h.Times[i]})
	}
	return events
}

func TestCountsDoNotDependOnWhenEventsArrive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	events := eventsOf(randomHistory(random, 5, 300))
	newest := events[len(events)-1].Time
	random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	var counts Counts
	for part := range slices.Chunk(events, 7) {
		counts = counts.Add(5, nil, listed(part))
	}
	counts = counts.Add(6, []int32{4, 3, 2, 1, 0}, listed([]Event{}))
	want := make([]float32, 6*spans)
	for _, event := range events {
		for span, halfLife := range halfLives {
			want[int(4-event.Item)*spans+span] += float32(math.Pow(0.5, float64(newest-event.Time)/halfLife))
		}
	}
	if off, _ := testkit.Errors(counts.Decayed, want); !(off < 1e-5) || counts.Time != newest {
		t.Errorf("got %+v, want %v", counts, want)
	}
}

func TestTablesGiveTheDecayOfAnyAge(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 1000 {
		age, got := random.Int64N(1<<random.IntN(34)), make([]float64, spans)
		decayTables().add(got, age)
		for span, halfLife := range halfLives {
			if want := math.Pow(0.5, float64(age)/halfLife); math.Abs(got[span]-want) > 1e-12*want+1e-99 {
				t.Fatalf("after %d seconds, span %d has %g, want %g", age, span, got[span], want)
			}
		}
	}
}

func TestHistoryInputsFollowTheirDefinitions(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var reader tallier
	for range 200 {
		h := randomHistory(random, 1+random.Int32N(30), 1+random.IntN(60))
		visits, met := slices.Compact(slices.Clone(h.Times)), 0
		reader.each(h, make(Items, 30), func(item int32, x *historyInputs) {
			var times []int64
			for _, event := range eventsOf(h) {
				if event.Item == item {
					times = append(times, event.Time)
				}
			}
			events, fading := float64(len(times)), 0.0
			times = slices.Compact(times)
			since := func(time int64) float64 { return float64(len(visits) - 1 - slices.Index(visits, time)) }
			for _, time := range times {
				fading += math.Pow(fadePerVisit, since(time))
			}
			own, last := float64(len(times)), times[len(times)-1]
			for input, want := range map[int]float64{
				eventsInput: math.Log(events), visitsInput: math.Log(own), shareInput: own / float64(len(visits)), fadingInput: fading,
				daysSinceInput: math.Log1p(float64(h.Now-last)/day) / 2, visitsSinceInput: math.Log1p(since(last)) / 2,
				periodInput:    math.Log1p(float64(last-times[0])/day/max(own-1, 1)) / 2,
				allVisitsInput: math.Log(float64(len(visits))) / 2, idleInput: math.Log1p(float64(h.Now-visits[len(visits)-1])/day) / 2,
			} {
				if math.Abs(float64(x[input])-want) > 0.006 {
					t.Fatalf("input %d of item %d in %+v is %v, want %v", input, item, h, x[input], want)
				}
			}
			met += int(events)
		})
		if met != len(h.Items) {
			t.Fatalf("%d of %d events were met", met, len(h.Items))
		}
	}
}

// examplesOf has users whose next item is the one that pick chooses.
func examplesOf(seed uint64, count int, pick func(h History, items Items, cosines []float32) int32) (examples []*Example) {
	const catalogue = 400
	random := rand.New(rand.NewPCG(seed, 0))
	items := Counts{}.Add(catalogue, nil, listed(eventsOf(randomHistory(random, catalogue, 2000)))).Items(nil)
	sampler := NewSampler(items, 0)
	for range count {
		h, cosines := randomHistory(random, catalogue, 8), make([]float32, catalogue)
		for i := range cosines {
			cosines[i] = float32(0.2 * random.NormFloat64())
		}
		nearest := vocab.ByFalling(cosines)[:Nearest]
		examples = append(examples, sampler.Example(h, []int32{pick(h, items, cosines)}, nearest, func(item int32) float32 { return cosines[item] }))
	}
	return examples
}

func TestFitsFindWhatPredictsTheTargets(t *testing.T) {
	for name, pick := range map[string]func(History, Items, []float32) int32{
		"the network": func(_ History, _ Items, cosines []float32) int32 { return vocab.ByFalling(cosines)[0] },
		"the trend": func(_ History, items Items, _ []float32) int32 {
			var byDays Weights
			byDays[trendAt+byDay] = 1
			return vocab.ByFalling(byDays.Trends(items))[0]
		},
		"the oldest of the history": func(h History, _ Items, _ []float32) int32 { return h.Items[0] },
	} {
		b, unseen := New(0.1).Update(examplesOf(1, 600, pick)), examplesOf(1, 700, pick)[600:]
		if got := merit(&b.Keep.Served, unseen) / 100; got < 0.7 {
			t.Errorf("with %s, NDCG@10 is %.2f as %s", name, got, b.Keep.Choice)
		}
	}
}

func TestWhatIsServedIsNeverBelowARule(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	examples := examplesOf(2, 300, func(_ History, items Items, _ []float32) int32 {
		var byWeeks Weights
		byWeeks[trendAt+byWeek] = 1
		return vocab.ByFalling(byWeeks.Trends(items))[random.IntN(3)]
	})
	misled := Fit{Fitted: prior(keeping, 0.001)}.choose(keeping, examples)
	if !strings.Contains(misled.Choice, "rule") {
		t.Errorf("weights that follow a network of noise are served as %s", misled.Choice)
	}
	for _, rule := range rules(keeping) {
		if got, want := merit(&misled.Served, examples), merit(&rule.weights, examples); got < want {
			t.Errorf("%s has %.1f, and %s %.1f", misled.Choice, got, rule.name, want)
		}
	}
}

func TestTheGradientIsThatOfTheScores(t *testing.T) {
	e := examplesOf(3, 1, func(h History, _ Items, _ []float32) int32 { return h.Items[3] })[0]
	w := prior(keeping, 0.1)
	for unit := range hiddenUnits {
		w[outputAt+unit] = 0.3
	}
	var l loss
	l.add(&w, e)
	slopes := slices.Clone(l.differentiate(e, l.score(&w, e)))
	weighted := func(w Weights) (sum float64) {
		for i, score := range l.score(&w, e) {
			sum += float64(slopes[i]) * float64(score)
		}
		return sum
	}
	var want Weights
	for i := range want {
		up, down := w, w
		up[i], down[i] = w[i]+1e-3, w[i]-1e-3
		want[i] = float32((weighted(up) - weighted(down)) / 2e-3)
	}
	if off, _ := testkit.Errors(l.gradient[:], want[:]); !(off < 0.01) {
		t.Errorf("got %v, want %v", l.gradient, want)
	}
}

func TestServedTermsAreThoseThatAreFitted(t *testing.T) {
	random, w := rand.New(rand.NewPCG(7, 8)), Weights{}
	for i := range w[outputAt:] {
		w[outputAt+i] = float32(random.NormFloat64())
	}
	h := randomHistory(random, 2000, 1500)
	items := Counts{}.Add(2000, nil, listed(eventsOf(h))).Items(nil)
	e := NewSampler(items, 0).Example(h, nil, nil, func(int32) float32 { return 0 })
	_, got := NewTerms(&w, items).Append(nil, nil, h)
	if off, _ := testkit.Errors(got, new(loss).score(&w, e)[:len(e.history)]); !(off < 1e-6) {
		t.Errorf("they differ by %.1e", off)
	}
}

func TestOnceTermsAreThePlainOnes(t *testing.T) {
	random, w, user := rand.New(rand.NewPCG(9, 10)), Weights{}, layer{}
	draw := func() float32 { return float32(random.NormFloat64()) }
	for i := range w {
		w[i], user[i%len(user)] = draw(), draw()
	}
	for _, count := range []int{1, 1000} {
		items, got, want := make([]onceItem, count), make([]float32, count+1), make([]float32, count+1)
		for i := range items {
			items[i] = onceItem{draw(), draw(), draw(), random.Int32N(tabledVisits)}
		}
		onceTerms(got, items, newOnceWeights(&w), &user)
		plainOnceTerms(want, items, newOnceWeights(&w), &user)
		if off, _ := testkit.Errors(got, want); !(off < 1e-6) { // a compiler may fuse the plain products and sums
			t.Errorf("the terms of %d items differ by %.1e", count, off)
		}
	}
}

func BenchmarkTerms(b *testing.B) {
	h, w, items := randomHistory(rand.New(rand.NewPCG(1, 2)), 4000, 200), prior(keeping, 0.1), make(Items, 4000)
	served := NewTerms(&w, items)
	var own []int32
	var terms []float32
	for b.Loop() {
		own, terms = served.Append(own[:0], terms[:0], h)
	}
}

// listed gives each event a user of its own.
func listed(all []Event) Events {
	return Events{Users: len(all), Append: func(events []Event, user int) []Event { return append(events, all[user]) }}
}
