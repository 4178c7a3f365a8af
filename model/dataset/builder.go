package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"
	"unicode/utf8"
)

// builder collects events from any format, in columns, and groups them into a Log.
// Its times are Unix microseconds, so that fractions of a second still order events.
type builder struct {
	userIDs, itemIDs, actionIDs vocabulary
	labels                      map[int32]timedLabel

	counts []int32 // of each user's events

	users, items []int32
	actions      []int32 // if acted
	times        []int64
	sources      []source

	timed, acted bool
	summary      Summary
}

// source is the run of events that came from one file.
type source struct {
	name     string
	from, to int
}

type timedLabel struct {
	text   string
	micros int64
}

// vocabulary numbers ids as they appear.
type vocabulary struct {
	numbers map[string]int32
	ids     []string
	latest  int32 // logs come in runs of one user, which then need no hashing
}

func newBuilder() *builder {
	return &builder{
		userIDs:   vocabulary{numbers: map[string]int32{}},
		itemIDs:   vocabulary{numbers: map[string]int32{}},
		actionIDs: vocabulary{numbers: map[string]int32{}},
		labels:    map[int32]timedLabel{},
	}
}

func (v *vocabulary) number(id []byte) (int32, error) {
	if len(v.ids) > 0 && v.ids[v.latest] == string(id) {
		return v.latest, nil
	}
	number, known := v.numbers[string(id)]
	if !known {
		if err := checkText(id); err != nil {
			return 0, err
		}
		if bytes.ContainsAny(id, "\n\x00") {
			return 0, fmt.Errorf("%s holds a line break or a zero byte; is a closing quote missing?", excerpt(id))
		}
		number = int32(len(v.ids))
		v.ids = append(v.ids, string(id))
		v.numbers[v.ids[number]] = number
	}
	v.latest = number
	return number, nil
}

// sorted returns the numbers that keep accepts, in the order of their ids.
func (v *vocabulary) sorted(keep func(number int) bool) []int32 {
	var numbers []int32
	for number := range v.ids {
		if keep(number) {
			numbers = append(numbers, int32(number))
		}
	}
	slices.SortFunc(numbers, func(a, b int32) int { return strings.Compare(v.ids[a], v.ids[b]) })
	return numbers
}

func checkText(text []byte) error {
	if len(text) > MaxIDBytes {
		return fmt.Errorf("%s has %d bytes; the limit is %d", excerpt(text), len(text), MaxIDBytes)
	}
	if !utf8.Valid(text) {
		return fmt.Errorf("%s is not UTF-8; save the file as UTF-8", excerpt(text))
	}
	return nil
}

// excerpt quotes the start of a user's text for a message.
func excerpt(text []byte) string {
	const longest = 80
	if len(text) > longest {
		return fmt.Sprintf("%.*q...", longest, text)
	}
	return fmt.Sprintf("%q", text)
}

// row is an event as a reader found it.
type row struct {
	user, item, action, label []byte
	micros                    int64
}

// add copies what it keeps of the row.
func (b *builder) add(r row) error {
	label, micros := r.label, r.micros
	user, err := b.userIDs.number(r.user)
	if err != nil {
		return fmt.Errorf("the user %w", err)
	}
	item, err := b.itemIDs.number(r.item)
	if err != nil {
		return fmt.Errorf("the item %w", err)
	}
	if int(user) == len(b.counts) {
		b.counts = append(b.counts, 0)
	}
	if b.counts[user]++; b.counts[user] > MaxHistory {
		return fmt.Errorf("the user %s has more events than the limit of %d; if that id stands for unknown users, drop it with --where", excerpt(r.user), MaxHistory)
	}
	if b.acted {
		if len(r.action) == 0 {
			return errors.New("the action is empty; every event needs one")
		}
		action, err := b.actionIDs.number(r.action)
		if err != nil {
			return fmt.Errorf("the action %w", err)
		}
		b.actions = append(b.actions, action)
	}
	if len(label) > 0 {
		if err := b.setLabel(item, label, micros); err != nil {
			return err
		}
	}
	b.users, b.items, b.times = append(b.users, user), append(b.items, item), append(b.times, micros)
	return nil
}

// setLabel keeps an item's newest label.
func (b *builder) setLabel(item int32, label []byte, micros int64) error {
	if held, ok := b.labels[item]; !ok || micros > held.micros {
		if held.text != string(label) {
			if err := checkText(label); err != nil {
				return fmt.Errorf("the label %w", err)
			}
			held.text = string(label)
		}
		b.labels[item] = timedLabel{held.text, micros}
	}
	return nil
}

// endSource closes the run of events added since it was last called.
func (b *builder) endSource(name string, timed bool) error {
	next := source{name: name, to: len(b.users)}
	if len(b.sources) > 0 {
		next.from = b.sources[len(b.sources)-1].to
	}
	if next.from == next.to {
		return nil
	}
	if len(b.sources) > 0 && timed != b.timed {
		with, without := b.sources[0].name, name
		if timed {
			with, without = without, with
		}
		return fmt.Errorf("%s has times and %s has none; --time none ignores them all", with, without)
	}
	b.sources, b.timed = append(b.sources, next), timed
	return nil
}

// orderSources settles ties between files by their content and names, so that
// the order in which they were given does not matter.
func (b *builder) orderSources() {
	earliest := make(map[source]int64, len(b.sources))
	for _, s := range b.sources {
		earliest[s] = slices.Min(b.times[s.from:s.to])
	}
	slices.SortStableFunc(b.sources, func(x, y source) int {
		return cmp.Or(cmp.Compare(earliest[x], earliest[y]), strings.Compare(x.name, y.name))
	})
}

func (b *builder) finish(options Options) (*Log, error) {
	if len(b.users) > 0 {
		if err := b.dropEvents(options); err != nil {
			return nil, err
		}
	}
	if len(b.users) == b.summary.LateEvents+b.summary.UnwantedEvents {
		return nil, errors.New(strings.Join(append([]string{"no events"}, b.summary.losses()...), "; "))
	}
	zone, err := time.LoadLocation(options.Timezone)
	if err != nil {
		return nil, err
	}
	log := &Log{Timed: b.timed, Options: options, Summary: b.summary, zone: zone}
	if b.timed {
		b.orderSources()
	}
	if err := b.groupByUser(log); err != nil {
		return nil, err
	}
	b.renumber(log)

	for user := range log.Users {
		if history := log.History(user); !slices.IsSorted(history.Times) {
			sort.Stable(byTime(history))
		}
	}
	times := log.events.Times
	for i, micros := range times {
		times[i] = time.UnixMicro(micros).Unix()
	}

	summary := &log.Summary
	summary.Users, summary.Items, summary.Events = len(log.Users), len(log.Items), log.Events()
	summary.First, summary.Last = slices.Min(times), slices.Max(times)
	summary.Notes = append(summary.Notes, doubts(log)...)
	return log, nil
}

// groupByUser is a counting sort, which keeps each user's events in file order.
func (b *builder) groupByUser(log *Log) error {
	counts := b.counts
	isKept := func(user int) bool { return user != dropped && int(counts[user]) >= max(log.Options.MinEvents, 1) }
	for user, events := range counts {
		if events > 0 && !isKept(user) {
			log.Summary.DroppedUsers++
			log.Summary.DroppedEvents += int(events)
		}
	}
	kept := b.userIDs.sorted(isKept)
	if len(kept) == 0 {
		return fmt.Errorf("--min-events %d leaves no user: the longest history has %s", log.Options.MinEvents, count(int(slices.Max(counts)), "event"))
	}
	next := make([]int, len(counts))
	log.Users, log.offsets = make([]string, len(kept)), make([]int, len(kept)+1)
	for i, user := range kept {
		log.Users[i] = b.userIDs.ids[user]
		next[user] = log.offsets[i]
		log.offsets[i+1] = log.offsets[i] + int(counts[user])
	}
	events := log.offsets[len(kept)]
	log.events = History{Items: make([]int32, events), Times: make([]int64, events)}
	if b.acted {
		log.events.Actions = make([]int32, events)
	}
	for _, s := range b.sources {
		for i := s.from; i < s.to; i++ {
			if user := b.users[i]; isKept(int(user)) {
				log.events.Items[next[user]], log.events.Times[next[user]] = b.items[i], b.times[i]
				if b.acted {
					log.events.Actions[next[user]] = b.actions[i]
				}
				next[user]++
			}
		}
	}
	return nil
}

func (b *builder) renumber(log *Log) {
	log.Items, log.Actions = b.itemIDs.renumber(log.events.Items), b.actionIDs.renumber(log.events.Actions)
	if len(b.labels) > 0 {
		log.Labels = make([]string, len(log.Items))
		for item, id := range log.Items {
			log.Labels[item] = b.labels[b.itemIDs.numbers[id]].text
		}
	}
}

// renumber returns the ids that occur in a column, sorted, and makes the column index them.
func (v *vocabulary) renumber(column []int32) (ids []string) {
	used := make([]bool, len(v.ids))
	for _, number := range column {
		used[number] = true
	}
	final := make([]int32, len(used))
	for i, number := range v.sorted(func(number int) bool { return used[number] }) {
		final[number] = int32(i)
		ids = append(ids, v.ids[number])
	}
	for i, number := range column {
		column[i] = final[number]
	}
	return ids
}

type byTime History

func (h byTime) Len() int           { return len(h.Times) }
func (h byTime) Less(i, j int) bool { return h.Times[i] < h.Times[j] }
func (h byTime) Swap(i, j int) {
	h.Items[i], h.Items[j] = h.Items[j], h.Items[i]
	h.Times[i], h.Times[j] = h.Times[j], h.Times[i]
	if h.Actions != nil {
		h.Actions[i], h.Actions[j] = h.Actions[j], h.Actions[i]
	}
}
