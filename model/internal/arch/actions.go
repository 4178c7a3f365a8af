package arch

import "github.com/transducer/transducer/layers"

// AnyActionFeature follows ActionFeature in a retrieval model that reads actions. Its one row marks the
// training windows that predict the next event whatever its action. An id of −1 adds nothing, in either table.
const AnyActionFeature = 1

// ActionsName is that of the parameter with a row for each action.
const ActionsName = "actions.weight"

// WithActions has a retrieval model add each event's action to its row, unless there are none. Its other parameters keep their places.
func (n *Network) WithActions(actions, dim int) *Network {
	const deviation = 0.05
	if actions > 0 {
		n.features = []*layers.Param{
			ActionFeature:    n.add(layers.NewMatrix(ActionsName, layers.Width(actions), layers.Width(dim), layers.TruncatedNormal(deviation))),
			AnyActionFeature: n.add(layers.NewMatrix("any_action.weight", layers.Width(1), layers.Width(dim), layers.TruncatedNormal(deviation))),
		}
	}
	return n
}
