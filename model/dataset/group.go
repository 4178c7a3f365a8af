package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// finish groups the events into histories.
func (b *builder) finish(ctx context.Context, options Options) (*Log, error) {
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
	log := &Log{Timed: b.timed, Options: options, Summary: b.summary, zone: zone, memory: int64(b.memory)}
	buckets, err := b.chooseUsers(log)
	if err != nil {
		return nil, err
	}
	defer buckets.space.Close()
	if b.timed {
		b.orderSources()
	}
	if err := buckets.makeRuns(ctx); err != nil {
		return nil, err
	}
	b.sources = nil
	b.space.Close()
	finals := buckets.nameTexts()
	if b.vocabularies = nil; b.guessing {
		log.settleGuess()
	}
	if err := buckets.makeHistories(ctx, finals); err != nil {
		log.Close()
		return nil, err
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
	return b.newBuckets(log, kept), nil
}

// nameTexts gives the log its items, labels, actions and cells. It returns the final numbers of each of the rows' texts.
func (b *buckets) nameTexts() (finals [][]int32) {
	log := b.log
	for text, kind := range b.rows.texts {
		sorted, former, final := b.renumber(kind, b.occurs[text])
		switch finals = append(finals, final); kind {
		case itemText:
			log.Items, log.Labels = sorted, b.labelsOf(former)
		case actionText:
			log.Actions = sorted
		default:
			log.Columns = append(log.Columns, sorted)
		}
	}
	return finals
}

// labelsOf takes items by their former numbers. It returns nil if none has a label.
func (b *builder) labelsOf(items []int32) []string {
	if b.labels == nil {
		return nil
	}
	texts, labels := b.vocabularies[labelText].texts(b.cores), make([]string, len(items))
	for i, item := range items {
		if int(item) < len(b.labels) {
			labels[i] = strings.Clone(texts[b.labels[item].number])
		}
	}
	return labels
}
