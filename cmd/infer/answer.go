package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/transducer/transducer/model"
)

// requestFlags are those of every command that answers a file of requests.
type requestFlags struct {
	Model string `required:"" placeholder:"MODEL" help:"The model file."`
	deviceFlag
	Requests string `arg:"" optional:"" help:"A file with one JSON request a line. The default, or -, is standard input."`

	whereItem string
}

// answerer gives one reply for each request, as [model.Model.RecommendBatch] does.
type answerer func(context.Context, []model.Request) ([]model.Reply, error)

// answerAll loads the model and writes a reply for each request, in the given format.
func (f requestFlags) answerAll(ctx context.Context, console *console, format string, start func(*model.Model) (answerer, error)) error {
	source, input := "standard input", console.in
	if f.Requests != "" && f.Requests != "-" {
		file, err := os.Open(f.Requests)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		source, input = f.Requests, file
	}
	snapshot, err := model.Read(f.Model)
	if err != nil {
		return err
	}
	m, err := snapshot.Open(model.Options{Device: string(f.Device), Logger: console.logger(), WhereItem: f.whereItem})
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	answer, err := start(m)
	if err != nil {
		return err
	}
	if isTerminal(input) {
		console.notef(`type one request a line, such as {"history":["31","1029"]}; Ctrl-D ends`)
	}
	return answer.stream(ctx, source, input, newReplyWriter(format, console))
}

func (a answerer) stream(ctx context.Context, source string, input io.Reader, output replyWriter) error {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	requests := streamRequests(ctx, input)
	var failures tally
	for {
		batch, err := requests.nextBatch(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		if len(batch) == 0 {
			return failures.err(source)
		}
		replies, err := a.lines(ctx, batch)
		if err != nil {
			return err
		}
		if err := output.write(replies); err != nil {
			return err
		}
		failures.add(replies)
	}
}

// lines gives one reply for each line, in order.
func (a answerer) lines(ctx context.Context, batch []requestLine) ([]model.Reply, error) {
	var requests []model.Request
	for _, line := range batch {
		if line.err == nil {
			requests = append(requests, line.request)
		}
	}
	replies, err := a(ctx, requests)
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
	if t.replies == 0 { // in a pipe, the command before has failed
		return fmt.Errorf("%s has no requests", source)
	}
	if t.failed == 0 {
		return nil
	}
	return fmt.Errorf("%s: %d of %d requests failed, the first at %w", source, t.failed, t.replies, t.first)
}
