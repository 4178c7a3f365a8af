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
	buckets, err := b.chooseUsers(log)
	if err != nil {
		return nil, err
	}
	if b.timed {
		b.orderSources()
	}
	buckets.count(b.chunks())
	b.nameTexts(log)
	b.vocabularies = nil
	buckets.fill(b.chunks(), b.acted, b.ordered)
	b.sources = nil
	if buckets.sort(); b.guessing {
		log.settleGuess()
	}

	summary := &log.Summary
	summary.Users, summary.Items, summary.Events = len(log.Users), len(log.Items), log.Events()
	summary.Notes = append(summary.Notes, doubts(log)...)
	return log, nil
}

// orderSources settles ties between files by their content and names, so that
// the order in which they were given does not matter.
func (b *builder) orderSources() {
	if len(b.sources) < 2 {
		return
	}
	earliest := make(map[string]int64, len(b.sources))
	for _, s := range b.sources {
		earliest[s.name] = math.MaxInt64
		for _, c := range s.chunks {
			earliest[s.name] = min(earliest[s.name], c.times.earliest)
		}
	}
	slices.SortStableFunc(b.sources, func(x, y source) int {
		return cmp.Or(cmp.Compare(earliest[x.name], earliest[y.name]), strings.Compare(x.name, y.name))
	})
}

// chooseUsers gives the log its users and their offsets.
func (b *builder) chooseUsers(log *Log) (*buckets, error) {
	var kept []int32
	log.Users, kept = b.vocabularies[userText].sorted(b.cores, func(user int) bool {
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
	log.offsets = make([]int, len(kept)+1)
	for i, user := range kept {
		log.offsets[i+1] = log.offsets[i] + int(b.counts[user])
	}
	return newBuckets(log, b.cores, kept, len(b.counts)), nil
}

// nameTexts gives the log its items, labels, actions and cells, and the events their final numbers.
func (b *builder) nameTexts(log *Log) {
	var former []int32
	log.Items, former = b.renumber(itemText)
	if b.labels != nil {
		texts := b.vocabularies[labelText].texts(b.cores)
		log.Labels = make([]string, len(former))
		for item, number := range former {
			if int(number) < len(b.labels) {
				log.Labels[item] = strings.Clone(texts[b.labels[number].number])
			}
		}
	}
	if b.acted {
		log.Actions, _ = b.renumber(actionText)
	}
	for kind := firstCellText; kind < len(b.vocabularies); kind++ {
		texts, _ := b.renumber(kind)
		log.Columns = append(log.Columns, texts)
	}
}
