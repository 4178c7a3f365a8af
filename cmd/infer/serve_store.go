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
	Store   *string       `env:"INFER_STORE" placeholder:"FOLDER|valkey://HOST" help:"Keep users' events, so that a request needs only its user: in a folder, or in Valkey or Redis for many replicas."`
	Refresh time.Duration `default:"${refresh}" placeholder:"TIME" help:"How often new events are added to the trend counts; 0 is never (default ${default})."`
	Load    []string      `sep:"none" placeholder:"LOG" help:"Before serving, store those of a log's events that are missing. It is read as the first model's log was. May be repeated."`
	Logs    []string      `arg:"" optional:"" name:"log" help:"More logs after --load, as a shell's pattern gives them."`
	Reading readingFlags  `embed:"" group:"Reading the logs of --load:"`
}

func (f *storeFlags) check() error {
	switch {
	case f.Store != nil && strings.TrimSpace(*f.Store) == "":
		return errors.New("--store or INFER_STORE is empty")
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
	added, err := store.Load(ctx, into, eventsIn(log))
	if err != nil {
		return fmt.Errorf("--load stopped after %d events, and will go on from there when it is run again: %w", added, err)
	}
	console.notef("stored %d events, and left out %d that were stored or deleted before", added, log.Events()-added)
	return nil
}

func eventsIn(log *dataset.Log) iter.Seq[store.Event] {
	return func(yield func(store.Event) bool) {
		var events []historyEvent
		for user, id := range log.Users {
			history := log.History(user)
			events = eventsOf(events[:0], log, history)
			for i, event := range events {
				if !yield(store.Event{User: id, Item: event.Item, Time: time.Unix(history.Times[i], 0), Action: event.Action}) {
					return
				}
			}
		}
	}
}
