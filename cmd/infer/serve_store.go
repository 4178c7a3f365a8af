package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"reflect"
	"strings"
	"time"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/embedded"
	"github.com/transducer/transducer/model/serve/store/valkey"
)

// storeFlags say where a server keeps events, and which logs it starts with.
type storeFlags struct {
	Store       *string       `env:"INFER_STORE" placeholder:"FOLDER|valkey://HOST" help:"Keep users' events, so that a request needs only its user: in a folder, or in Valkey or Redis for many replicas."`
	Refresh     time.Duration `default:"${refresh}" placeholder:"TIME" help:"How often new events are added to the trend counts; 0 is never (default ${default})."`
	KeepDays    int           `placeholder:"N" help:"Remove events once they are so many days old. By default they stay until their user is deleted."`
	JournalDays int           `default:"${journal_days}" placeholder:"N" help:"How long the store's journal keeps what the models have counted, for the sake of older models; 0 is for ever (default ${default})."`
	Load        []string      `sep:"none" placeholder:"LOG" help:"Before serving, store those of a log's events that are missing. It is read as the first model's log was. May be repeated."`
	Logs        []string      `arg:"" optional:"" name:"log" help:"More logs after --load, as a shell's pattern gives them."`
	Reading     readingFlags  `embed:"" group:"Reading the logs of --load:"`
}

const (
	oneDay   = 24 * time.Hour
	mostDays = 36500
)

func (f *storeFlags) check() error {
	switch {
	case f.Store != nil && strings.TrimSpace(*f.Store) == "":
		return errors.New("--store or INFER_STORE is empty")
	case min(f.KeepDays, f.JournalDays) < 0 || max(f.KeepDays, f.JournalDays) > mostDays:
		return fmt.Errorf("--keep-days and --journal-days must be from 0 to %d", mostDays)
	case f.KeepDays > 0 && f.Store == nil:
		return errors.New("--keep-days needs --store")
	case f.Load != nil && f.Store == nil:
		return errors.New("--load needs --store, where the events are to be kept")
	case f.Load == nil && f.Logs != nil:
		return fmt.Errorf("unexpected argument %s", f.Logs[0])
	case f.Load == nil && !reflect.ValueOf(f.Reading).IsZero():
		return errors.New("the flags for reading logs, such as --user and --where, need --load")
	}
	return f.Reading.check()
}

func (f *storeFlags) open(ctx context.Context, logger *slog.Logger) (store.Store, error) {
	if strings.Contains(*f.Store, "://") {
		return valkey.Open(ctx, *f.Store, logger)
	}
	return embedded.Open(*f.Store)
}

func (f *storeFlags) load(ctx context.Context, into store.Store, modelPath string, console *console) error {
	if f.Load == nil {
		return nil
	}
	snapshot, err := readModel(ctx, modelPath)
	if err != nil {
		return err
	}
	trained := snapshot.Describe().Provenance
	defaults, err := remembered(modelPath, trained)
	if err != nil {
		return err
	}
	defaults.MinEvents, defaults.Columns, defaults.Action = 0, nil, cmp.Or(defaults.Action, dataset.AutoAction)
	ctx, loaded := context.WithCancel(ctx) // --memory does not hold for serving
	defer loaded()
	log, err := f.Reading.readLog(ctx, append(f.Load, f.Logs...), defaults, console)
	if err != nil {
		return err
	}
	defer log.Close()
	if trained.Timed && !log.Timed {
		return errors.New("the model was trained with times, and the log of --load has none: name their column with --time")
	}
	var since time.Time
	why := "stored or deleted before"
	if f.KeepDays > 0 {
		since, why = time.Now().Add(-time.Duration(f.KeepDays)*oneDay), why+", or are older than --keep-days"
	}
	if f.KeepDays > 0 && !log.Timed {
		return errors.New("--keep-days needs times, and the log of --load has none: name their column with --time")
	}
	added, err := store.Load(ctx, into, eventsIn(log, since))
	if err != nil {
		return fmt.Errorf("--load stopped after %d events, and will go on from there when it is run again: %w", added, err)
	}
	console.notef("stored %d events, and left out %d that were %s", added, log.Events()-added, why)
	return nil
}

func eventsIn(log *dataset.Log, since time.Time) iter.Seq[store.Event] {
	return func(yield func(store.Event) bool) {
		var events []historyEvent
		for user, id := range log.Users {
			history := log.History(user)
			events = eventsOf(events[:0], log, history)
			for i, event := range events {
				if at := time.Unix(history.Times[i], 0); !at.Before(since) && !yield(store.Event{User: id, Item: event.Item, Time: at, Action: event.Action}) {
					return
				}
			}
		}
	}
}
