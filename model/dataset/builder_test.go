package dataset

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

func TestTheEventPastTheLongestHistoryIsRefused(t *testing.T) {
	b := newBuilder(false, Options{})
	defer b.space.Close()
	g := b.newGatherer()
	add := func() error {
		return cmp.Or(g.add(&row{user: []byte("u"), item: []byte("a")}), b.add(testkit.Must(g.take())(t)))
	}
	testkit.Check(t, add())
	b.counts[0] = schema.MaxHistory - 1
	if last, past := add(), add(); last != nil || past == nil || !strings.Contains(past.Error(), `"u" has more events than the limit of 4194304`) {
		t.Errorf("got %v, then %v", last, past)
	}
}

func TestAHugePartStopsSoonAfterTheLongestHistory(t *testing.T) {
	b := newBuilder(false, Options{})
	defer b.space.Close()
	g, event := b.newGatherer(), row{user: []byte("u"), item: []byte("a")}
	for err := error(nil); err == nil && g.events < 2*schema.MaxHistory; {
		err = g.add(&event)
	}
	if g.events <= schema.MaxHistory || g.events > schema.MaxHistory+chunkEvents {
		t.Errorf("it stopped after %d events", g.events)
	}
}

func TestAPlainKeyIsTheKeyOfAnOrdinaryID(t *testing.T) {
	random, v, plain := rand.New(rand.NewPCG(3, 4)), newVocabulary(new(spill.Space)), 0
	for range 20_000 {
		bytes, length := make([]byte, 16), random.IntN(14)
		for i := range bytes {
			if bytes[i] = byte('!' + random.IntN(94)); random.IntN(12) == 0 {
				bytes[i] = byte(random.IntN(256))
			}
		}
		text := bytes[:length]
		want := length > 0 && length <= shortBytes && text[0] != '[' && text[0] != '\\' && !slices.ContainsFunc(text, func(b byte) bool { return b <= ' ' || b >= 0x80 })
		if key, ok := plainKey(bytes, uint32(length)); ok != want || ok && key != v.keyOf(text, nil) {
			t.Fatalf("%q: %v, %v", text, key, ok)
		} else if ok {
			plain++
		}
	}
	if plain < 5000 {
		t.Errorf("only %d were plain", plain)
	}
}

func TestManyChunksGiveWhatAStableSortGives(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	events := make([]Event, bucketEvents+chunkEvents)
	for i := range events {
		item := fmt.Sprint("sku-", random.IntN(3), "-long-part-", random.IntN(900))
		events[i] = Event{
			User: fmt.Sprint("customer ", random.IntN(3000)), Item: item, Label: "The " + item, Action: fmt.Sprint(random.IntN(5)),
			Cells: []string{strings.Repeat("x", random.IntN(3)), fmt.Sprint(i)}, Time: time.Unix(random.Int64N(30), 0),
		}
	}
	log := testkit.Must(FromEvents(events, Options{Columns: []string{"a", "b"}}))(t)
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Or(strings.Compare(a.User, b.User), a.Time.Compare(b.Time)) })
	if !slices.IsSorted(log.Items) || log.Events() != len(events) {
		t.Fatalf("%d events, and items out of order", log.Events())
	}
	for user, id := range log.Users {
		for i := range log.History(user).Items {
			h, want := log.History(user).Slice(i, i+1), events[0]
			got := Event{
				User: id, Item: log.Items[h.Items[0]], Label: log.Labels[h.Items[0]], Action: log.Actions[h.Actions[0]],
				Cells: []string{log.Columns[0][h.Cells[0]], log.Columns[1][h.Cells[1]]}, Time: time.Unix(h.Times[0], 0),
			}
			if events = events[1:]; !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
	}
}
