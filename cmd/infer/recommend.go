package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/transducer/transducer/model"
)

type recommendCommand struct {
	Model  string `required:"" placeholder:"MODEL" help:"The model file."`
	Top    int    `default:"10" placeholder:"N" help:"How many items to give a request that does not say (default 10)."`
	Allow  string `placeholder:"FILE" help:"Recommend only the items in this file, one id a line."`
	Output string `enum:"jsonl,csv" default:"jsonl" placeholder:"jsonl|csv" help:"A JSON line for each request (the default), or a CSV row for each item."`
	seenFlag
	deviceFlag
	Requests string `arg:"" optional:"" help:"A file with one JSON request a line. The default, or -, is standard input."`
}

func (c *recommendCommand) Help() string {
	return `Example: echo '{"history":["31","1029"]}' | infer recommend --model shop.model`
}

func (c *recommendCommand) Run(ctx context.Context, console *console) error {
	if c.Top < 1 {
		return usagef("--top must be at least 1")
	}
	source, input := "standard input", console.in
	if c.Requests != "" && c.Requests != "-" {
		file, err := os.Open(c.Requests)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		source, input = c.Requests, file
	}
	m, err := c.load(c.Model, console)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	var allowed *allowList
	if c.Allow != "" {
		if allowed, err = readAllowList(c.Allow, m.Knows, console); err != nil {
			return err
		}
	}
	if isTerminal(input) {
		console.notef(`type one request a line, such as {"history":["31","1029"]}; Ctrl-D ends`)
	}

	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	requests := streamRequests(ctx, input)
	output := newReplyWriter(c.Output, console)
	var failures tally
	for {
		batch, err := requests.nextBatch(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		replies, err := c.answer(ctx, m, batch, allowed)
		if err != nil {
			return err
		}
		if err := output.write(replies); err != nil {
			return err
		}
		failures.add(replies)
		if len(batch) == 0 {
			return failures.err(source)
		}
	}
}

// answer gives one reply for each line, in order.
func (c *recommendCommand) answer(ctx context.Context, m *model.Model, batch []requestLine, allowed *allowList) ([]model.Reply, error) {
	var requests []model.Request
	for _, line := range batch {
		if line.err != nil {
			continue
		}
		request := line.request
		if request.Top == 0 {
			request.Top = c.Top
		}
		if request.Seen == "" {
			request.Seen = c.seen()
		}
		request.Allow = allowed.narrow(request.Allow)
		requests = append(requests, request)
	}
	replies, err := m.RecommendBatch(ctx, requests)
	if err != nil {
		return nil, err
	}
	for i, line := range batch {
		if line.err != nil {
			replies = slices.Insert(replies, i, model.Reply{User: line.request.User, Err: line.err})
		}
		replies[i].Line = line.number
	}
	return replies, nil
}

// tally counts the replies that are errors.
type tally struct {
	replies, failed int
	first           error
}

func (t *tally) add(replies []model.Reply) {
	t.replies += len(replies)
	for _, reply := range replies {
		if reply.Err == nil {
			continue
		}
		if t.failed++; t.first == nil {
			t.first = fmt.Errorf("line %d: %w", reply.Line, reply.Err)
		}
	}
}

func (t *tally) err(source string) error {
	if t.failed == 0 {
		return nil
	}
	return fmt.Errorf("%s: %d of %d requests failed, the first at %w", source, t.failed, t.replies, t.first)
}
