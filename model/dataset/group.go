package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// finish groups the events into histories.
func (b *builder) finish(options Options) (*Log, error) {
	zone, err := time.LoadLocation(options.Timezone)
	if err != nil {
		return nil, err
	}
	if b.events > 0 {
		if err := b.filter(options, zone); err != nil {
			return nil, err
		}
	}
	if b.events == b.summary.LateEvents+b.summary.UnwantedEvents {
		return nil, errors.New(strings.Join(append([]string{"no events"}, b.summary.losses()...), "; "))
	}
	log := &Log{Timed: b.timed, Options: options, Summary: b.summary, zone: zone}
	next, err := b.chooseUsers(log)
	if err != nil {
		return nil, err
	}
	if b.timed {
		b.orderSources()
	}
	orders := b.groupByUser(log, next)
	if b.renumber(log); b.guessing {
		log.settleGuess()
	}
	log.sortHistories(orders)

	summary := &log.Summary
	summary.Users, summary.Items, summary.Events = len(log.Users), len(log.Items), log.Events()
	summary.First, summary.Last = slices.Min(log.events.Times), slices.Max(log.events.Times)
	summary.Notes = append(summary.Notes, doubts(log)...)
	return log, nil
}

// orderSources settles ties between files by their content and names, so that
// the order in which they were given does not matter.
func (b *builder) orderSources() {
	earliest := make(map[string]int64, len(b.sources))
	for _, s := range b.sources {
		earliest[s.name] = math.MaxInt64
		for _, c := range s.chunks {
			earliest[s.name] = min(earliest[s.name], slices.Min(c.times))
		}
	}
	slices.SortStableFunc(b.sources, func(x, y source) int {
		return cmp.Or(cmp.Compare(earliest[x.name], earliest[y.name]), strings.Compare(x.name, y.name))
	})
}

// chooseUsers returns where each user's events start in the log, or dropped.
func (b *builder) chooseUsers(log *Log) (starts []int, err error) {
	var kept []int32
	log.Users, kept = b.vocabularies[userText].sorted(func(user int) bool {
		events := int(b.counts[user])
		if events > 0 && events < log.Options.MinEvents {
			log.Summary.DroppedUsers++
			log.Summary.DroppedEvents += events
		}
		return events >= max(log.Options.MinEvents, 1)
	})
	if len(kept) == 0 {
		return nil, fmt.Errorf("Options.MinEvents=%d leaves no user: the longest history has %s", log.Options.MinEvents, count(int(slices.Max(b.counts)), "event"))
	}
	starts, log.offsets = slices.Repeat([]int{dropped}, len(b.counts)), make([]int, len(kept)+1)
	for i, user := range kept {
		starts[user], log.offsets[i+1] = log.offsets[i], log.offsets[i]+int(b.counts[user])
	}
	return starts, nil
}

// groupByUser is a counting sort, which keeps each user's events in file order. It returns their orders, if they have any.
func (b *builder) groupByUser(log *Log, next []int) (orders []order) {
	events, width := log.offsets[len(log.Users)], len(b.vocabularies)-firstCellText
	all := &log.events
	all.Items, all.Times = make([]int32, events), make([]int64, events)
	if b.acted {
		all.Actions = make([]int32, events)
	}
	if width > 0 {
		all.Cells = make([]int32, events*width)
	}
	if b.ordered {
		orders = make([]order, events)
	}
	var places []int
	for c := range b.eachChunk {
		// A pass for each column lets the processor wait for many places at once.
		places = places[:0]
		for _, user := range c.numbers[userText] {
			place := dropped
			if user != dropped && next[user] != dropped {
				place = next[user]
				next[user]++
			}
			places = append(places, place)
		}
		scatter(all.Times, c.times, places, 1)
		scatter(orders, c.orders, places, 1)
		scatter(all.Items, c.numbers[itemText], places, 1)
		scatter(all.Actions, c.numbers[actionText], places, 1)
		for i, cells := range c.numbers[firstCellText:] {
			scatter(all.Cells[i:], cells, places, width)
		}
	}
	b.sources = nil
	return orders
}

func scatter[T any](to, from []T, places []int, stride int) {
	for i, value := range from {
		if places[i] != dropped {
			to[places[i]*stride] = value
		}
	}
}

func (b *builder) renumber(log *Log) {
	var former []int32
	log.Items, former = b.vocabularies[itemText].renumber(log.events.Items, 1)
	if b.labels != nil {
		log.Labels = make([]string, len(former))
		for item, number := range former {
			if int(number) < len(b.labels) {
				log.Labels[item] = b.labels[number].text
			}
		}
	}
	if b.acted {
		log.Actions, _ = b.vocabularies[actionText].renumber(log.events.Actions, 1)
	}
	cells := b.vocabularies[firstCellText:]
	for i, vocabulary := range cells {
		texts, _ := vocabulary.renumber(log.events.Cells[i:], len(cells))
		log.Columns = append(log.Columns, texts)
	}
}
