package serve

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/transducer/transducer/model/internal/bridge"
	"github.com/transducer/transducer/model/serve/store"
)

// exportEvents is how many events are sent at a time.
const exportEvents = 1024

// export sends the events from a time on, in parts. It has no time limit while it makes progress.
func (x *exchange) export(ctx context.Context, since time.Time, send func([]store.Event) error) error {
	if err := x.ticket.enterStore(); err != nil {
		return err
	}
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Time{})
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(2*x.options.Timeout, func() { cancel(context.DeadlineExceeded) })
	defer stalled.Stop()
	var part []store.Event
	var unsent error
	flush := func() error {
		x.startWriting(len(part) * bytesPerEvent)
		unsent, part = send(part), part[:0]
		_ = http.NewResponseController(x.w).SetWriteDeadline(time.Time{})
		return unsent
	}
	started, visited := time.Now(), 0
	err := x.options.Store.Each(ctx, func(event store.Event) error {
		if visited++; visited%exportEvents == 0 {
			stalled.Reset(2 * x.options.Timeout)
		}
		if event.Time.Before(since) {
			return nil
		}
		if part = append(part, event); len(part) < exportEvents {
			return nil
		}
		return flush()
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if unsent == nil {
		if err = x.usedStore("export", started, err); err != nil || len(part) == 0 || flush() == nil {
			return err
		}
	}
	return errors.Join(context.Canceled, unsent)
}

func (x *exchange) exportLog() ([]byte, error) {
	since, err := sinceOf(x.r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	x.w.Header().Set("Content-Type", "application/jsonl")
	x.w.Header().Set("Cache-Control", "no-store")
	x.w.Header()["X-Content-Type-Options"] = noSniffing
	var lines jx.Writer
	begun := false
	err = x.export(x.r.Context(), since, func(events []store.Event) error {
		lines.Reset()
		for _, event := range events {
			writeLine(&lines, event)
		}
		begun = true
		_, err := x.w.Write(lines.Buf)
		return err
	})
	if err != nil && begun {
		x.refused = refusalOf(err)
		panic(http.ErrAbortHandler) // so that the client cannot take a part of the log for the whole
	}
	return nil, err
}

// sinceOf refuses any other parameter, since a misspelt one would export everything.
func sinceOf(rawQuery string) (time.Time, error) {
	parameters, err := url.ParseQuery(strings.ReplaceAll(rawQuery, "+", "%2B")) // as in the offset +01:00
	given := parameters["since"]
	if delete(parameters, "since"); err != nil || len(parameters) > 0 || len(given) > 1 {
		return time.Time{}, invalidf("the only parameter is since=TIME")
	} else if given == nil {
		return time.Time{}, nil
	}
	if day, err := time.Parse(time.DateOnly, given[0]); err == nil {
		return day, nil
	}
	return bridge.ParseTime(given[0], "since")
}

// writeLine spells a time out, so that no reader has to guess its unit. Package dataset knows an export by these four keys.
func writeLine(w *jx.Writer, event store.Event) {
	w.RawStr(`{"user":`)
	w.Str(event.User)
	w.RawStr(`,"item":`)
	w.Str(event.Item)
	w.Buf = append(event.Time.UTC().AppendFormat(append(w.Buf, `,"time":"`...), time.RFC3339Nano), '"')
	w.RawStr(`,"action":`)
	w.Str(event.Action)
	w.RawStr("}\n")
}
