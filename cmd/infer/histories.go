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

type historiesCommand struct {
	Now     string       `placeholder:"TIME" help:"The time of the requests. Later events are left out. The default is the log's end."`
	Model   string       `placeholder:"MODEL" help:"Read the logs as this model's were read, but keep every user."`
	Newest  int          `placeholder:"N" help:"Give only each user's newest N events. Older items then no longer count as seen."`
	Reading readingFlags `embed:"" group:"Reading the logs:"`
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
	if c.Newest < 0 {
		return usagef("--newest must not be negative")
	}
	if err := c.Reading.check(); err != nil {
		return err
	}
	defaults, err := c.defaults()
	if err != nil {
		return err
	}
	given, err := c.Reading.over(defaults).ParseTime(c.Now)
	if c.Now != "" && err != nil {
		return usagef("--now: %v", err)
	}
	log, err := c.Reading.readLog(ctx, c.Logs, defaults, console)
	if err != nil {
		return err
	}
	now := log.Summary.Last
	if c.Now != "" {
		if now = given.Unix(); !log.Timed {
			return fmt.Errorf("--now %s needs times, and this log has none", c.Now)
		} else if now < log.Summary.First {
			return fmt.Errorf("--now %s is before the log's first event", c.Now)
		}
	}
	return c.write(ctx, log, now, console)
}

func (c *historiesCommand) defaults() (dataset.Options, error) {
	if c.Model == "" {
		return dataset.Options{Action: dataset.AutoAction}, nil
	}
	snapshot, err := model.Read(c.Model)
	if err != nil {
		return dataset.Options{}, err
	}
	options, err := remembered(c.Model, snapshot.Describe().Provenance)
	options.MinEvents, options.Columns = 0, nil
	return options, err
}

func (c *historiesCommand) write(ctx context.Context, log *dataset.Log, now int64, console *console) error {
	out := bufio.NewWriter(console.out)
	encoder := jsonEncoder(out)
	var request historyRequest
	if log.Timed {
		request.Now = &now
	}
	later, cut := 0, 0
	for user, id := range log.Users {
		if err := ctx.Err(); err != nil {
			return err
		}
		history := log.History(user)
		end, _ := slices.BinarySearch(history.Times, now+1)
		if later += len(history.Times) - end; end == 0 {
			continue
		}
		history = history.Slice(max(end-cmp.Or(c.Newest, end), 0), end)
		request.User, request.History = id, eventsOf(request.History[:0], log, history)
		if fitting := newestThatFit(request); fitting < len(request.History) {
			request.History = request.History[len(request.History)-fitting:]
			cut++
		}
		if err := encoder.Encode(request); err != nil {
			return err
		}
	}
	if later > 0 {
		console.notef("--now left out %d later events", later)
	}
	if cut > 0 {
		console.warn(fmt.Sprintf("%d histories lost their oldest events, to stay within a request's %d MiB", cut, maxRequestBytes>>20))
	}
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

// newestThatFit counts the events that surely keep a request within its limit: one robot must not fail the night's batch.
func newestThatFit(request historyRequest) int {
	const escaped, around = len(`\u0000`), len(`{"item":"","time":-99999999999,"action":""},`)
	room := maxRequestBytes - escaped*len(request.User) - 2*around
	for i, event := range slices.Backward(request.History) {
		if room -= around + escaped*(len(event.Item)+len(event.Action)); room < 0 {
			return len(request.History) - 1 - i
		}
	}
	return len(request.History)
}
