package tally

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/weights"
)

// randomLog has histories on both sides of Reach, over 40 days.
func randomLog(users, items int) (ids []string, events []Event) {
	random := rand.New(rand.NewPCG(1, 2))
	for item := range items {
		ids = append(ids, fmt.Sprint("i", item))
	}
	for user := range users {
		var history []int32
		for time := random.Int64N(halfLife); time < 3*halfLife; time += random.Int64N(halfLife/int64(1+user%40)) * random.Int64N(2) {
			history = append(history, int32(random.IntN(1+random.IntN(items))))
			if random.IntN(5) > 0 { // the others are only history
				events = append(events, Event{User: user, Items: history, Time: time, Labelled: random.IntN(4) > 0, Good: random.IntN(3) == 0})
			}
		}
	}
	return ids, events
}

func between(events []Event, from, end int64) iter.Seq[Event] {
	return slices.Values(slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return e.Time < from || e.Time >= end }))
}

// plainTerms follows the formulas of docs/ranking.md.
func plainTerms(events []Event, history []int32, candidate int32) (lift, rate float64) {
	var newest int64
	for _, e := range events {
		newest = max(newest, e.Time)
	}
	pairs, leads := map[int32]float64{}, map[int32]float64{}
	var all, follows, labelled, good, ownLabelled, ownGood float64
	for _, e := range events {
		earlier, isOwn := e.Items[max(len(e.Items)-1-Reach, 0):len(e.Items)-1], e.Items[len(e.Items)-1] == candidate
		for _, leader := range earlier {
			weight := math.Exp2(float64(e.Time-newest)/halfLife) / math.Sqrt(float64(len(earlier)))
			if all, leads[leader] = all+weight, leads[leader]+weight; isOwn {
				follows, pairs[leader] = follows+weight, pairs[leader]+weight
			}
		}
		if label := map[bool]float64{true: 1}[e.Good]; e.Labelled {
			if labelled, good = labelled+1, good+label; isOwn {
				ownLabelled, ownGood = ownLabelled+1, ownGood+label
			}
		}
	}
	history = history[max(len(history)-Reach, 0):]
	for _, leader := range history {
		lift += math.Log((pairs[leader]+0.1)/(leads[leader]*follows/all+0.1)) / math.Sqrt(float64(len(history)+1))
	}
	share := (good + 1) / (labelled + 2)
	return lift, math.Log((ownGood + 5*share) / (ownLabelled + 5) / share)
}

func termsOf(tallies *Tallies, ids []string, history []int32, candidates []string) []Terms {
	return tallies.Terms(len(history), func(event int) string { return ids[history[event]] }, candidates)
}

func stored(tallies *Tallies) *weights.File {
	file := &weights.File{Metadata: map[string]string{}, Tensors: map[string]weights.Tensor{}}
	tallies.Store(file)
	return file
}

func TestTermsFollowTheFormulasHoweverTheEventsCame(t *testing.T) {
	ids, events := randomLog(60, 30)
	var nightly *Tallies
	for day := int64(-1); day < 7; day++ {
		nightly = testkit.Must(nightly.Add(ids, between(events, day*halfLife/2, (day+1)*halfLife/2)))(t)
		nightly = testkit.Must(Load(stored(nightly)))(t)
	}
	late := testkit.Must((*Tallies)(nil).Add(ids, between(events, halfLife, 3*halfLife)))(t)
	late = testkit.Must(late.Add(ids, between(events, 0, halfLife)))(t)
	for name, tallies := range map[string]*Tallies{"nightly": nightly, "late": late, "at once": testkit.Must((*Tallies)(nil).Add(ids, slices.Values(events)))(t)} {
		for _, history := range [][]int32{nil, events[9].Items, slices.MaxFunc(events, func(a, b Event) int { return len(a.Items) - len(b.Items) }).Items} {
			got := termsOf(tallies, ids, history, append(slices.Clip(ids), "new", ""))
			for item := range ids {
				if lift, rate := plainTerms(events, history, int32(item)); math.Abs(float64(got[item].Lift)-lift)+math.Abs(float64(got[item].Rate)-rate) > 1e-4 {
					t.Fatalf("%s: item %d has %+v after %d events, want %v and %v", name, item, got[item], len(history), lift, rate)
				}
			}
			if unknown := got[len(ids):]; unknown[0] != (Terms{}) || unknown[1] != (Terms{}) {
				t.Errorf("%s: unknown items have %v", name, unknown)
			}
		}
	}
}

func TestAFollowerThatHadNoRoomIsNotShunned(t *testing.T) {
	ids, events := []string{"leader"}, []Event{}
	for user := range 5 * 2 * mostFollowers {
		if user%5 == 0 {
			ids = append(ids, fmt.Sprint(user))
		}
		events = append(events, Event{User: user, Items: []int32{0, int32(len(ids) - 1)}})
	}
	tallies := testkit.Must((*Tallies)(nil).Add(ids, slices.Values(events)))(t)
	if kept := len(tallies.items[0].followers); kept != mostFollowers {
		t.Errorf("it keeps %d", kept)
	}
	for item, terms := range termsOf(tallies, ids, []int32{0}, ids) {
		if math.Abs(float64(terms.Lift)) > 1e-5 {
			t.Fatalf("all follow alike, and item %d has %v", item, terms)
		}
	}
}

func TestDamagedTalliesAreRefusedOrGiveFiniteTerms(t *testing.T) {
	ids, events := randomLog(5, 6)
	tallies, random, refused := testkit.Must((*Tallies)(nil).Add(ids, slices.Values(events)))(t), rand.New(rand.NewPCG(3, 4)), 0
	for range 3000 {
		file := stored(tallies)
		data := file.Tensors[[]string{countsName, sumsName, followersName, weightsName}[random.IntN(4)]].Data
		data[random.IntN(len(data))] = []byte{0, 1, 0x5d, 0x7f, 0xff}[random.IntN(5)]
		loaded, err := Load(file)
		if err != nil {
			refused++
			continue
		}
		for _, terms := range termsOf(loaded, ids, slices.Repeat([]int32{0, 1}, Reach), ids) {
			if !(math.Abs(float64(terms.Lift+terms.Rate)) < 1e3) {
				t.Fatalf("got %v", terms)
			}
		}
	}
	if refused < 500 {
		t.Errorf("only %d were refused", refused)
	}
}
