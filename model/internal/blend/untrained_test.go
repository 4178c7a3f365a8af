package blend

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

func TestEachKindOfUntrainedItemHasItsConstant(t *testing.T) {
	// Items 0 to 2 have an event, and the even ones have features.
	counts := Counts{}.Add(5, nil, listed([]Event{{Item: 0}, {Item: 1}, {Item: 2}}))
	items := counts.Items([]bool{false, true, true, true, true}).Describing(func(item int32) bool { return item%2 == 0 })
	b := New(0.1).Counting(5, nil, listed([]Event{{Item: 0}}))
	w := &b.Drop.Served
	*w = Weights{sequenceAt: 1, trendAt + untrainedInput: 100, trendAt + describedInput: 10, trendAt + eventlessInput: 0.5}
	if got, want := w.Trends(items), []float32{0, 100, 10 + float32(math.Ln2)/2, 98.5, -1.5}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	file := &weights.File{Metadata: map[string]string{}}
	testkit.Check(t, b.Store(file))
	if got := testkit.Must(Load(file, 5))(t); !reflect.DeepEqual(got, b) {
		t.Errorf("a file gives back %+v", got.Drop.Served[:outputAt])
	}
}

func TestARuleIsTriedWithTheNetwork(t *testing.T) {
	// Users follow what is popular and the network, and the fit has the trend the wrong way round.
	examples := examplesOf(2, 200, func(_ History, items Items, cosines []float32) int32 {
		scores := (&Weights{trendAt + byYear: 1}).Trends(items)
		for item, cosine := range cosines {
			scores[item] += 3 * cosine
		}
		return vocab.ByFalling(scores)[0]
	})
	misled := Fit{Fitted: Weights{sequenceAt: 3, trendAt + byYear: -30}}
	if got := misled.choose(dropping, examples).Choice; got != `the rule "popular" plus the network` {
		t.Errorf("%s is served", got)
	}
}

func TestLeadersHaveTheMostEventsLately(t *testing.T) {
	counts := Counts{}.Add(5, nil, listed([]Event{{}, {}, {}, {Item: 1, Time: 30 * day}, {Item: 3, Time: 29 * day}, {Item: 4, Time: 30 * day}}))
	if got := counts.Leaders([]int32{0, 1, 2, 3}, 2); !slices.Equal(got, []int32{1, 3}) {
		t.Errorf("got %v", got)
	}
}
