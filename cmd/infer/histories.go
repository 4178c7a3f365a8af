package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// historyFlags say how logs become one request for each user.
type historyFlags struct {
	Now    string `placeholder:"TIME" help:"The time of the requests. Later events are left out. The default is the log's end."`
	Newest int    `placeholder:"N" help:"Give only each user's newest N events. Older items then no longer count as seen."`
	readingFlags
}

type historiesCommand struct {
	Model   string       `placeholder:"MODEL" help:"Read the logs as this model's were read, but keep every user."`
	Reading historyFlags `embed:"" group:"Reading the logs:"`
	Logs    []string     `arg:"" name:"log" help:"Files or folders that hold the users' histories; - is standard input."`
}

func (c *historiesCommand) Help() string {
	return "Example: infer histories orders/*.csv.gz | infer recommend --model shop.model --output csv > tonight.csv"
}

type historyRequest struct {
	User    string         `json:"user"`
	History []historyEvent `json:"history"`
	Now     *int64         `json:"now,omitempty"`
}

type historyEvent struct {
	Item   string `json:"item"`
	Time   *int64 `json:"time,omitempty"`
	Action string `json:"action,omitempty"`
}

func (c *historiesCommand) Run(ctx context.Context, console *console) error {
	if err := c.Reading.check(); err != nil {
		return err
	}
	defaults := dataset.Options{Action: dataset.AutoAction}
	if c.Model != "" {
		snapshot, err := readModel(ctx, c.Model)
		if err != nil {
			return err
		}
		if defaults, err = rememberedForHistories(c.Model, snapshot.Describe().Provenance); err != nil {
			return err
		}
	}
	source, err := c.Reading.read(ctx, c.Logs, defaults, console)
	if err != nil {
		return err
	}
	return source.print(ctx, console)
}

func rememberedForHistories(path string, trained model.Provenance) (dataset.Options, error) {
	options, err := remembered(path, trained)
	options.MinEvents, options.Columns = 0, nil
	return options, err
}

func (f historyFlags) check() error {
	if f.Newest < 0 {
		return usagef("--newest must not be negative")
	}
	return f.readingFlags.check()
}

// histories are a log's users as they were at one time.
type histories struct {
	log    *dataset.Log
	now    int64
	newest int

	later, cut int // the events and the histories that all has passed over and shortened
}

type userHistory struct {
	user int
	dataset.History
}

func (f historyFlags) read(ctx context.Context, paths []string, defaults dataset.Options, console *console) (*histories, error) {
	given, err := f.over(defaults).ParseTime(f.Now)
	if f.Now != "" && err != nil {
		return nil, usagef("--now: %v", err)
	}
	log, err := f.readLog(ctx, paths, defaults, console)
	if err != nil {
		return nil, err
	}
	now := log.Summary.Last
	if f.Now != "" {
		if now = given.Unix(); !log.Timed {
			return nil, fmt.Errorf("--now %s needs times, and this log has none", f.Now)
		} else if now < log.Summary.First {
			return nil, fmt.Errorf("--now %s is before the log's first event", f.Now)
		}
	}
	return &histories{log: log, now: now, newest: f.Newest}, nil
}

// all yields each user who has an event by then.
func (h *histories) all(yield func(userHistory) bool) {
	longest := func(texts []string) (bytes int) {
		for _, text := range texts {
			bytes = max(bytes, len(text))
		}
		return bytes
	}
	// Few histories are long enough for their ids to be worth looking up.
	surelyFit := (maxRequestBytes - escapedByte*longest(h.log.Users) - 2*aroundEvent) / (aroundEvent + escapedByte*(longest(h.log.Items)+longest(h.log.Actions)))
	for user, id := range h.log.Users {
		history := h.log.History(user)
		end, _ := slices.BinarySearch(history.Times, h.now+1)
		if h.later += len(history.Times) - end; end == 0 {
			continue
		}
		history = history.Slice(max(end-cmp.Or(h.newest, end), 0), end)
		if events := len(history.Items); events > surelyFit {
			if history = history.Slice(events-newestThatFit(h.log, id, history), events); len(history.Items) < events {
				h.cut++
			}
		}
		if !yield(userHistory{user, history}) {
			return
		}
	}
}

func (h *histories) noteLosses(console *console) {
	if h.later > 0 {
		console.notef("--now left out %d later events", h.later)
	}
	if h.cut > 0 {
		console.warn(fmt.Sprintf("%d histories lost their oldest events, to stay within a request's %d MiB", h.cut, maxRequestBytes>>20))
	}
}

func (h *histories) print(ctx context.Context, console *console) error {
	out := bufio.NewWriter(console.out)
	encoder := jsonEncoder(out)
	var request historyRequest
	if h.log.Timed {
		request.Now = &h.now
	}
	for user := range h.all {
		request.User, request.History = h.log.Users[user.user], eventsOf(request.History[:0], h.log, user.History)
		if err := cmp.Or(ctx.Err(), encoder.Encode(request)); err != nil {
			return err
		}
	}
	h.noteLosses(console)
	return out.Flush()
}

func eventsOf(events []historyEvent, log *dataset.Log, history dataset.History) []historyEvent {
	for i, item := range history.Items {
		event := historyEvent{Item: log.Items[item]}
		if log.Timed {
			event.Time = &history.Times[i]
		}
		if history.Actions != nil {
			event.Action = log.Actions[history.Actions[i]]
		}
		events = append(events, event)
	}
	return events
}

// The most bytes that JSON takes for a byte of text, and for an event besides its texts.
const escapedByte, aroundEvent = len(`\u0000`), len(`{"item":"","time":-99999999999,"action":""},`)

// newestThatFit counts the events that surely keep a request within its limit: one robot must not fail the night's batch.
func newestThatFit(log *dataset.Log, user string, history dataset.History) int {
	room := maxRequestBytes - escapedByte*len(user) - 2*aroundEvent
	for i, item := range slices.Backward(history.Items) {
		if history.Actions != nil {
			room -= escapedByte * len(log.Actions[history.Actions[i]])
		}
		if room -= aroundEvent + escapedByte*len(log.Items[item]); room < 0 {
			return len(history.Items) - 1 - i
		}
	}
	return len(history.Items)
}
