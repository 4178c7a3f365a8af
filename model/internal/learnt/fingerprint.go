package learnt

import (
	"time"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spread"
)

// Log is the events of some users.
type Log struct {
	Users, Items []string
	History      func(user int) (items []int32, times []int64) // oldest first; called on several goroutines
}

// hashedLog has the hash of each item's id.
type hashedLog struct {
	Log
	items []uint64
}

func (log Log) hashed() *hashedLog {
	hashed := &hashedLog{log, make([]uint64, len(log.Items))}
	spread.Ranges(len(log.Items), time.Duration(len(log.Items))*20*time.Nanosecond, func(first, end int) {
		for i := first; i < end; i++ {
			hashed.items[i] = keyed.Hash(log.Items[i])
		}
	})
	return hashed
}

// printer makes fingerprints on one core.
type printer struct {
	hashes []uint64
	prints []uint32
	seen   []int32 // how often each item has occurred at the moment; nil until a moment has many events
}

// of returns the fingerprints of a user's events, or of whole moments of them, until the next call. Each is a hash of the
// event's user, item and time, and of how many equal events come before it. Files keep fingerprints, so they must never change.
func (p *printer) of(log *hashedLog, user int, items []int32, times []int64) []uint32 {
	hashes, prints := number.Resized(p.hashes, len(items)), number.Resized(p.prints, len(items))
	p.hashes, p.prints = hashes, prints
	for event, item := range items { // alone, so that the waits for memory overlap
		hashes[event] = log.items[item]
	}
	userHash := keyed.Hash(log.Users[user])
	for event, at := range times {
		hashes[event] = keyed.Mix(keyed.Mix(userHash+uint64(at)) + hashes[event])
	}
	for first, end := 0, 0; first < len(times); first = end {
		for end = first + 1; end < len(times) && times[end] == times[first]; {
			end++
		}
		if end-first > 1 {
			p.addRepeats(hashes[first:end], items[first:end], len(log.items))
		}
	}
	for event, hash := range hashes {
		prints[event] = uint32(keyed.Mix(hash))
	}
	return prints
}

// addRepeats adds to each hash how often its item has come before in a moment.
func (p *printer) addRepeats(hashes []uint64, items []int32, allItems int) {
	const few = 16
	if len(items) <= few {
		for event, item := range items {
			for _, earlier := range items[:event] {
				if earlier == item {
					hashes[event]++
				}
			}
		}
		return
	}
	if p.seen == nil {
		p.seen = make([]int32, allItems)
	}
	for event, item := range items {
		hashes[event] += uint64(p.seen[item])
		p.seen[item]++
	}
	for _, item := range items {
		p.seen[item] = 0
	}
}
