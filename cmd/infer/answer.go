package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/transducer/transducer/model"
)

// modelFlags name the model that answers, and its device.
type modelFlags struct {
	Model string `required:"" placeholder:"MODEL" help:"The model file."`
	deviceFlag
}

// requestFlags are those of every command that answers a file of requests.
type requestFlags struct {
	modelFlags
	Requests string `arg:"" optional:"" help:"A file with one JSON request a line. The default, or -, is standard input."`
}

// answerer gives one reply for each request, as [model.Model.RecommendBatch] does.
type answerer func(context.Context, []model.Request) ([]model.Reply, error)

// job is a model, and how it is to answer.
type job struct {
	modelFlags
	whereItem string
	start     func(*model.Model) (answerer, error)
}

// run loads the model for as long as use takes.
func (j job) run(ctx context.Context, console *console, use func(*model.Model, answerer) error) error {
	m, err := loadModel(ctx, j.Model, model.Options{Device: string(j.Device), Logger: console.logger(), WhereItem: j.whereItem})
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	answer, err := j.start(m)
	if err != nil {
		return err
	}
	return use(m, answer)
}

// answerAll prints a JSON line for each request.
func (f requestFlags) answerAll(ctx context.Context, console *console, start func(*model.Model) (answerer, error)) error {
	return job{modelFlags: f.modelFlags, start: start}.answerFile(ctx, f.Requests, jsonReplies{console.out}, console)
}

// answerFile writes a reply for each request of a file.
func (j job) answerFile(ctx context.Context, path string, output replyWriter, console *console) error {
	source, input := "standard input", console.in
	if path != "" && path != "-" {
		file, err := anywhere(ctx).Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		source, input = path, file
	}
	return j.run(ctx, console, func(_ *model.Model, answer answerer) error {
		if isTerminal(input) {
			console.notef(`type one request a line, such as {"history":["31","1029"]}; Ctrl-D ends`)
		}
		return answer.stream(ctx, source, input, output)
	})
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
		if err := output.encode(replies)(); err != nil {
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

// refusedError says that every request has its reply, and that some of those are errors.
type refusedError struct{ error }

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
			t.first = failure(reply)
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
	return refusedError{fmt.Errorf("%s: %d of %d requests failed, the first at %w", source, t.failed, t.replies, t.first)}
}
