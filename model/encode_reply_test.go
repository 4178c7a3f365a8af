package model

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
)

// reflected is a reply as encoding/json writes it.
func reflected(r Reply) ([]byte, error) {
	type terms struct {
		Sequence float32 `json:"sequence"`
		Trend    float32 `json:"trend"`
		History  float32 `json:"history"`
		Boost    float32 `json:"boost,omitempty"`
		Ranker   float32 `json:"ranker,omitempty"`
	}
	type item struct {
		Item  string             `json:"item"`
		Label string             `json:"label,omitempty"`
		Score *float32           `json:"score,omitempty"`
		Terms *terms             `json:"terms,omitempty"`
		Tasks map[string]float32 `json:"tasks,omitempty"`
	}
	var items []item
	if r.Vector == nil {
		items = make([]item, len(r.Items))
	}
	for i := range items {
		items[i] = item{Item: r.Items[i].Item, Label: r.Items[i].Label, Terms: (*terms)(r.Items[i].Terms)}
		if r.Fallback == "" && !r.Items[i].Unscored {
			items[i].Score, items[i].Tasks = &r.Items[i].Score, tasksOf(r, i)
		}
	}
	return marshal(struct {
		User     string    `json:"user,omitempty"`
		Model    string    `json:"model"`
		Ranker   string    `json:"ranker,omitempty"`
		Items    []item    `json:"items,omitzero"`
		Vector   []float32 `json:"vector,omitzero"`
		Fallback string    `json:"fallback,omitempty"`
		Unknown  []string  `json:"unknown,omitempty"`
		Ignored  []string  `json:"ignored,omitempty"`
	}{r.User, r.Model, r.Ranker, items, r.Vector, r.Fallback, r.Unknown, r.Ignored})
}

func tasksOf(r Reply, item int) map[string]float32 {
	if r.Tasks == nil {
		return nil
	}
	tasks := make(map[string]float32, len(r.Tasks))
	for name, predictions := range r.Tasks {
		tasks[name] = predictions[item]
	}
	return tasks
}

func TestRepliesAreWrittenAsTheStandardLibraryWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		return []string{"", "", "31", `a"b\`, "<&>", "Zo\u00eb\u2028", "\xff\x00\n\x7f"}[random.IntN(7)]
	}
	number := func() float32 {
		return []float32{0, 0, 1, random.Float32(), -1e-7, 1e21, math.Float32frombits(random.Uint32())}[random.IntN(7)]
	}
	texts := func() []string { return []string{text(), text()}[:random.IntN(3)] }
	failed := 0
	for range 5000 {
		r := Reply{User: text(), Model: text(), Ranker: text(), Fallback: []string{"", "", "popular"}[random.IntN(3)], Unknown: texts(), Ignored: texts()}
		for range random.IntN(3) {
			item := Scored{Item: text(), Label: text(), Score: number(), Unscored: random.IntN(4) == 0}
			if random.IntN(2) == 0 {
				item.Terms = &Terms{number(), number(), number(), number(), number()}
			}
			r.Items = append(r.Items, item)
		}
		switch random.IntN(4) {
		case 0:
			r.Vector = []float32{number(), number()}[:random.IntN(3)]
		case 1:
			r.Tasks = map[string][]float32{text(): {number(), number()}, text(): {number(), number()}}
		}
		got, err := r.MarshalJSON()
		want, wantErr := reflected(r)
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %s and %v, want %s and %v", got, err, want, wantErr)
		} else if err != nil {
			failed++
		}
	}
	if failed == 0 {
		t.Error("no reply had a number that is not finite")
	}
}
