package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

type deviceFlag struct {
	Device deviceName `default:"auto" placeholder:"NAME" help:"auto (the default), cpu, cuda or cuda:N. cuda never falls back to the CPU."`
}

type deviceName string

var deviceNames = regexp.MustCompile(`^(auto|cpu|cuda(:\d+)?)$`)

func (name deviceName) Validate() error {
	if !deviceNames.MatchString(string(name)) {
		return fmt.Errorf("%q is not auto, cpu, cuda or cuda:N", string(name))
	}
	return nil
}

func (f deviceFlag) open(console *console) (kernels.Device, error) {
	device, reason, err := model.OpenDevice(string(f.Device))
	if err == nil && f.Device == "auto" {
		console.notef("using %s (%s): %s", device.Info().ID, device.Info().Name, reason)
	}
	return device, err
}

func (f deviceFlag) load(path string, console *console) (*model.Model, error) {
	snapshot, err := model.Read(path)
	if err != nil {
		return nil, err
	}
	return snapshot.Open(model.Options{Device: string(f.Device), Logger: console.logger()})
}

// logFlags are unset by default, so that eval can take what the model remembers.
type logFlags struct {
	User      string  `placeholder:"COLUMN" help:"The user's column, by name or by position from 1. The usual names need no flag."`
	Item      string  `placeholder:"COLUMN" help:"The item's column."`
	Time      string  `placeholder:"COLUMN" help:"The time's column, or none to keep the order of the file."`
	Label     string  `placeholder:"COLUMN" help:"A column of display names for the items."`
	Timezone  string  `placeholder:"ZONE" help:"The zone of times that name none, such as Europe/London. The default is UTC."`
	DateOrder *string `enum:"dmy,mdy" placeholder:"dmy|mdy" help:"Whether 03/04/2024 has the day or the month first, if no date in the log settles it."`
	MinEvents *int    `placeholder:"N" help:"Drop the users who have fewer events."`
	Holdout   string  `placeholder:"RULE" help:"What to evaluate on: last (each user's last event, the default), last-time (all events at the user's last time) or none."`
}

func (f logFlags) check() error {
	if f.MinEvents != nil && *f.MinEvents < 0 {
		return usagef("--min-events must not be negative")
	}
	if _, err := time.LoadLocation(f.Timezone); err != nil {
		return usagef("--timezone: %v; give a name such as Europe/London", err)
	}
	if _, err := dataset.ParseHoldout(f.Holdout); err != nil {
		return usagef("--holdout: %v", err)
	}
	return nil
}

// read reads and divides the logs, with the flags laid over the defaults.
func (f logFlags) read(ctx context.Context, paths []string, defaults dataset.Options, console *console) (*dataset.Split, error) {
	options := dataset.Options{
		User:      cmp.Or(f.User, defaults.User),
		Item:      cmp.Or(f.Item, defaults.Item),
		Time:      cmp.Or(f.Time, defaults.Time),
		Label:     f.Label,
		Timezone:  cmp.Or(f.Timezone, defaults.Timezone),
		DateOrder: *cmp.Or(f.DateOrder, &defaults.DateOrder),
		MinEvents: *cmp.Or(f.MinEvents, &defaults.MinEvents),
	}
	log, err := dataset.Read(ctx, paths, options)
	if err != nil {
		return nil, err
	}
	console.notef("%s", log.Summary)
	return log.Split(dataset.Holdout(f.Holdout))
}

type seenFlag struct {
	Seen *model.Seen `enum:"drop,keep" placeholder:"drop|keep" help:"Whether items in a user's history may be recommended again. A new model stores this (default drop); elsewhere the default is the model's."`
}

func (f seenFlag) seen() model.Seen { return *cmp.Or(f.Seen, new(model.Seen)) }
