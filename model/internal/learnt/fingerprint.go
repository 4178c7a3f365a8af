package learnt

import (
	"github.com/transducer/transducer/internal/keyed"
)

// Log is the events of some users.
type Log struct {
	Users, Items []string
	History      func(user int) (items []int32, times []int64) // oldest first
}

// perEvent returns a zero for each event of each user.
func perEvent[V any](log Log) [][]V {
	events := 0
	for user := range log.Users {
		items, _ := log.History(user)
		events += len(items)
	}
	all, byUser := make([]V, events), make([][]V, len(log.Users))
	for user := range log.Users {
		items, _ := log.History(user)
		byUser[user], all = all[:len(items):len(items)], all[len(items):]
	}
	return byUser
}

// each visits every event with its fingerprint: a hash of its user, item and time, and of how many
// equal events come before it. Files keep fingerprints, so they must never change.
func (log Log) each(visit func(user, event int, time int64, print uint32)) {
	type item struct {
		hash         uint64
		moment, seen int // how often it has occurred at that moment
	}
	items, moment := make([]item, len(log.Items)), 0
	for i, id := range log.Items {
		items[i].hash = keyed.Hash(id)
	}
	for user, id := range log.Users {
		history, times := log.History(user)
		userHash := keyed.Hash(id)
		for event, time := range times {
			if event == 0 || time != times[event-1] {
				moment++
			}
			it := &items[history[event]]
			if it.seen++; it.moment != moment {
				it.moment, it.seen = moment, 0
			}
			visit(user, event, time, uint32(keyed.Mix(keyed.Mix(keyed.Mix(userHash+uint64(time))+it.hash)+uint64(it.seen))))
		}
	}
}
