package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/bridge"
	"github.com/transducer/transducer/model/serve/store"
)

const (
	// maxAhead is how far a client's clock may be ahead. A later event would stay its user's newest, and age every trend.
	maxAhead = 24 * time.Hour
	// shortHistory is how many events are read before memory is reserved for them.
	shortHistory = ownBytes / bytesPerEvent
)

// Receipt says what became of some events.
type Receipt struct {
	Stored     int `json:"stored"`
	Duplicates int `json:"duplicates"` // that have an ID, and were stored before or are older than their user's deletion
}

// AddEvents is POST /v1/events for the program itself. It stores all of the events, or none if one
// is a [model.ErrInvalid]. Those without a time happen now. After any other error they may have been stored.
func (s *Server) AddEvents(ctx context.Context, events []store.Event) (Receipt, error) {
	if s.options.Store == nil {
		return Receipt{}, errNoStore
	}
	now, timed := time.Now(), make([]store.Event, len(events))
	for i, event := range events {
		if event.Time.IsZero() {
			event.Time = now.Truncate(time.Millisecond)
		}
		if field, problem := checkEvent(event, now); problem != "" {
			return Receipt{}, &model.FieldError{Field: fmt.Sprintf("events[%d].%s", i, field), Message: problem}
		}
		timed[i] = event
	}
	var receipt Receipt
	err := s.useStore(ctx, "append", func(ctx context.Context) (err error) {
		receipt.Stored, err = s.options.Store.Append(ctx, timed)
		return err
	})
	if err != nil {
		return Receipt{}, err
	}
	receipt.Duplicates = len(events) - receipt.Stored
	s.metrics.store.events.WithLabelValues("stored").Add(float64(receipt.Stored))
	s.metrics.store.events.WithLabelValues("duplicate").Add(float64(receipt.Duplicates))
	return receipt, nil
}

var errNoStore = invalidf("the server keeps no events: give Options.Store")

// checkEvent also refuses what a reader of logs would refuse or change, since one such event would spoil every export.
func checkEvent(event store.Event, now time.Time) (field, problem string) {
	for i, text := range [...]string{event.User, event.Item, event.Action, event.ID} {
		switch field = [...]string{"user", "item", "action", "id"}[i]; {
		case (text == "" || text == `\N`) && (field == "user" || field == "item"):
			return field, "it is missing or empty"
		case len(text) > store.MaxText:
			return field, fmt.Sprintf("it has %d bytes, and the limit is %d", len(text), store.MaxText)
		case field == "id":
		case !utf8.ValidString(text) || strings.ContainsAny(text, "\n\x00"):
			return field, fmt.Sprintf("%.40q has a line break, a zero byte or one that is not UTF-8", text)
		case strings.TrimSpace(text) != text:
			return field, fmt.Sprintf("%.40q starts or ends with a space, which training would leave out", text)
		}
	}
	if event.Time.Year() < 1 || event.Time.After(now.Add(maxAhead)) {
		return "time", fmt.Sprintf("%s is not between the year 1 and a day from now", event.Time.UTC().Format(time.RFC3339))
	}
	return "", ""
}

// DeleteUser is DELETE /v1/users/{user} for the program itself. Other replicas drop the user from their caches within about a second.
func (s *Server) DeleteUser(ctx context.Context, user string) error {
	switch {
	case s.options.Store == nil:
		return errNoStore
	case user == "":
		return &model.FieldError{Field: "user", Message: "it is missing or empty"}
	}
	err := s.useStore(ctx, "delete", func(ctx context.Context) error { return s.options.Store.Delete(ctx, user) })
	s.forget(keyed.Hash(user))
	return err
}

func (s *Server) storedHistory(ctx context.Context, user string, reserve func(bytes int) error) (events []model.Event, err error) {
	total, limit := 0, s.options.MaxHistory
	read := func(limit int) error {
		started := time.Now()
		events, total, err = s.options.Store.History(ctx, user, limit)
		return s.usedStore("history", started, err)
	}
	if err := read(min(shortHistory, limit)); err != nil {
		return nil, err
	}
	wanted := min(total, limit)
	if err := reserve(wanted * bytesPerEvent); err != nil || len(events) >= wanted {
		return events, err
	}
	err = read(min(wanted+shortHistory, limit)) // it may have grown
	return events, err
}

// useStore calls the store within the time limit.
func (s *Server) useStore(ctx context.Context, operation string, use func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	started := time.Now()
	return s.usedStore(operation, started, use(ctx))
}

// usedStore counts a call of the store, and makes its failure a 503.
func (s *Server) usedStore(operation string, started time.Time, err error) error {
	s.metrics.store.durations.WithLabelValues(operation).Observe(time.Since(started).Seconds())
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, model.ErrInvalid) {
		return err
	}
	s.metrics.store.errors.WithLabelValues(operation).Inc()
	return &storeError{err}
}

// storeError is a failure of the store. Its cause may name hosts and files, so a client is not told it.
type storeError struct{ cause error }

func (e *storeError) Error() string { return "the event store is unavailable: " + e.cause.Error() }
func (e *storeError) Unwrap() error { return e.cause }

func (e *storeError) refusal() *refusal {
	refused := refusef(http.StatusServiceUnavailable, "", "the event store is down, full or too slow; requests that bring their own history still work")
	refused.cause = e
	return refused
}

// sometimes keeps a fault that strikes every request to one line of the log a second.
type sometimes struct{ last atomic.Int64 }

func (s *sometimes) due() bool {
	now := time.Now().Unix()
	return s.last.Swap(now) != now
}

func (x *exchange) addEvents(ctx context.Context, events []store.Event) (Receipt, error) {
	if err := x.ticket.enterStore(); err != nil {
		return Receipt{}, err
	}
	return x.AddEvents(ctx, events)
}

func (x *exchange) deleteUser(ctx context.Context, user string) error {
	if err := x.ticket.enterStore(); err != nil {
		return err
	}
	return x.DeleteUser(ctx, user)
}

func (x *exchange) postEvents() ([]byte, error) {
	text, err := x.receiveText()
	if err != nil {
		return nil, err
	}
	posted, ignored, err := bridge.ParseEvents(text, x.admitList)
	if err != nil {
		return nil, err
	}
	events := make([]store.Event, len(posted))
	for i, event := range posted {
		events[i] = store.Event(event)
	}
	receipt, err := x.addEvents(x.r.Context(), events)
	return jsonLine(struct {
		Receipt
		Ignored []string `json:"ignored,omitempty"`
	}{receipt, ignored}), err
}

func (x *exchange) deleteByPath() ([]byte, error) {
	user := x.r.PathValue("user")
	return jsonLine(map[string]string{"deleted": user}), x.deleteUser(x.r.Context(), user)
}
