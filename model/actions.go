package model

import (
	"slices"

	"github.com/transducer/transducer/model/internal/features"
)

// ActionInfo describes one of the actions that a retrieval model reads.
type ActionInfo struct {
	Name      string `json:"name"`
	Predicted bool   `json:"predicted"`
	// Seen says whether it makes an item seen, so that [SeenDrop] leaves it out. A view does not, in a model that predicts purchases.
	Seen bool `json:"seen"`
}

func describeActions(actions *features.Actions) (all []ActionInfo) {
	for i := range int32(actions.Len()) {
		action := actions.At(i)
		all = append(all, ActionInfo{Name: action.Name, Predicted: action.Predicted, Seen: !action.Leads})
	}
	return all
}

// numberActions reads an action that a retrieval model does not know as missing, since
// a service may send a new one before the next training. It reports whether there was any.
func numberActions(actions []int32, history []Event, known *features.Actions) (unknown bool) {
	for i := range history {
		actions[i] = known.Find(history[i].Action)
		unknown = unknown || actions[i] == features.Unknown && history[i].Action != ""
	}
	return unknown
}

// seenItems returns the known items of a request's history but for those of leading actions, with capacity for its other ids.
func (c *call) seenItems(request *Request) []int32 {
	items := make([]int32, 0, len(request.History)+len(request.Exclude))
	for _, event := range request.History {
		if !c.Actions.Named(event.Action).Leads {
			item, known := c.Vocabulary.Find(event.Item)
			if known {
				items = append(items, item)
			}
		}
	}
	return slices.Compact(items)
}
