package features

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

// AllActions, as a config's target action, predicts every event.
const AllActions = "all"

// ParseTargets lists the actions in a config's target action. It gives none for all.
func ParseTargets(text string) []string {
	if actions := split(text, ","); !slices.Equal(actions, []string{AllActions}) {
		return actions
	}
	return nil
}

// MaxStrength bounds an action's.
const MaxStrength = 2

// Action is what a retrieval model knows of one thing that users do.
type Action struct {
	Name      string `json:"name"`
	Predicted bool   `json:"predicted,omitempty"`
	// Leads marks an action that comes before predicted ones, as a view does before a purchase. It does not make an item seen.
	Leads bool `json:"leads,omitempty"`
	// Strength rises with the chance that a predicted event of the same user and item follows. That of an average event is 0.
	Strength float32 `json:"strength"`
}

// Actions are those that a retrieval model reads, in the order of its table. They never change.
// A model that reads none has nil, and predicts every event.
type Actions struct {
	List    []Action
	unknown Action
	places  map[string]int32
}

// NewActions takes whether all actions are predicted, even those that it does not list.
func NewActions(list []Action, predictsAll bool) *Actions {
	a := &Actions{List: list, unknown: Action{Predicted: predictsAll}, places: make(map[string]int32, len(list))}
	for i, action := range list {
		a.places[action.Name] = int32(i)
	}
	return a
}

// PredictsAll reports whether even an event without an action is predicted.
func (a *Actions) PredictsAll() bool { return a == nil || a.unknown.Predicted }

// Find returns an action's number, or Unknown.
func (a *Actions) Find(name string) int32 {
	if a != nil {
		if place, found := a.places[name]; found {
			return place
		}
	}
	return Unknown
}

// FindAll returns the number of each.
func (a *Actions) FindAll(names []string) []int32 {
	numbers := make([]int32, len(names))
	for i, name := range names {
		numbers[i] = a.Find(name)
	}
	return numbers
}

// At returns the action of a number, which may be Unknown.
func (a *Actions) At(number int32) Action {
	switch {
	case a == nil:
		return Action{Predicted: true}
	case number == Unknown:
		return a.unknown
	}
	return a.List[number]
}

// Named returns the action of a name, which the model need not know.
func (a *Actions) Named(name string) Action { return a.At(a.Find(name)) }

// SomeLead reports whether any action leaves its item unseen.
func (a *Actions) SomeLead() bool {
	return a != nil && slices.ContainsFunc(a.List, func(action Action) bool { return action.Leads })
}

// Len counts the actions.
func (a *Actions) Len() int {
	if a == nil {
		return 0
	}
	return len(a.List)
}

type storedActions struct {
	List        []Action `json:"actions"`
	PredictsAll bool     `json:"predicts_all,omitempty"`
}

// MarshalJSON gives what a model file holds.
func (a *Actions) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedActions{a.List, a.PredictsAll()})
}

// LoadActions is the reverse of MarshalJSON. It gives nil for no text.
func LoadActions(text string) (*Actions, error) {
	if text == "" {
		return nil, nil
	}
	var stored storedActions
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return nil, fmt.Errorf("the model's actions: %w", err)
	}
	a := NewActions(stored.List, stored.PredictsAll)
	isBad := func(action Action) bool {
		return action.Name == "" || max(action.Strength, -action.Strength) > MaxStrength
	}
	if a.Len() < 1 || a.Len() > MaxActions || len(a.places) < a.Len() || slices.ContainsFunc(a.List, isBad) {
		return nil, fmt.Errorf("the model's actions are not 1 to %d different names, each with a strength within ±%d", MaxActions, MaxStrength)
	}
	return a, nil
}

// actedRows is the layout of a retrieval model that reads actions: each event's row has its own action too.
type actedRows struct {
	eventRows
	actions, anyAction []int32
}

func (*actedRows) declare(b *graph.Builder, in *Inputs) {
	in.Features = []*graph.Value{
		arch.ActionFeature:    b.Input("actions", kernels.I32, in.Items.Cols),
		arch.AnyActionFeature: b.Input("any action", kernels.I32, in.Items.Cols),
	}
}

func (r *actedRows) begin(plan *graph.Plan, in *Inputs, rows, count int, sequence func(i int) *Sequence) kernels.Mask {
	r.actions, r.anyAction = graph.Fill[int32](plan, in.Features[arch.ActionFeature], rows), graph.Fill[int32](plan, in.Features[arch.AnyActionFeature], rows)
	return r.eventRows.begin(plan, in, rows, count, sequence)
}

func (r *actedRows) write(s *Sequence, start int, to columns) {
	r.eventRows.write(s, start, to)
	anyAction := int32(Unknown)
	if s.AnyAction {
		anyAction = 0
	}
	for i, action := range s.Actions[s.Cached:] {
		r.actions[start+i], r.anyAction[start+i] = action, anyAction
	}
}
