package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

// readingFlags say how to read logs. They are unset by default, so that what a model remembers can stand in.
type readingFlags struct {
	Format        string    `placeholder:"FORMAT" help:"table, sequences (a line is a user, then items), jsonl or parquet. The default, auto, goes by each file's content."`
	Header        string    `placeholder:"yes|no" help:"Whether a table's first row is a header, if that cannot be seen."`
	Quote         string    `placeholder:"csv|backslash|none" help:"How a table's cells are quoted: as in CSV, with \\\" as Spark writes, or not at all. The default, auto, reads CSV and stops where a file looks otherwise."`
	User          string    `placeholder:"COLUMN" help:"The user's column, by name or by position from 1. The usual names need no flag."`
	Item          string    `placeholder:"COLUMN" help:"The item's column."`
	Time          string    `placeholder:"COLUMN" help:"The time's column, two as in date+time, or none to keep the order of the file."`
	Order         string    `placeholder:"COLUMN" help:"A column of numbers that orders the events of one time, such as those of one day."`
	Action        string    `placeholder:"COLUMN" help:"A column that says what the user did, such as an event's type or a rating; none reads no actions. auto, the default of a new retrieval model and of histories, takes a column with a name such as event_type."`
	Label         string    `placeholder:"COLUMN" help:"A column of display names for the items."`
	Labels        string    `placeholder:"FILE" help:"A table of items and their display names. --label is then a column of it."`
	CatalogueItem string    `placeholder:"COLUMN" help:"The column of ids in --catalogue or --labels, if it has neither the log's name nor a usual one."`
	Timezone      string    `placeholder:"ZONE" help:"The zone of days, and of times that name none, such as Europe/London. The default is UTC."`
	DateOrder     *string   `enum:"dmy,mdy" placeholder:"dmy|mdy" help:"Whether 03/04/2024 has the day or the month first, if no date in the log settles it."`
	TimeUnit      string    `placeholder:"days|seconds" help:"Whether times such as 45322.5 are a spreadsheet's day numbers."`
	Missing       []string  `placeholder:"WORD" help:"Words that stand for an unknown user or item, such as NULL,NA, or none if they are ids."`
	Where         []string  `sep:"none" placeholder:"CONDITION" help:"Keep the rows that meet a condition, such as 'Quantity>0' or event=view,cart. May be repeated."`
	DropItems     *string   `placeholder:"FILE" help:"Drop the events of the items in this file, one id a line."`
	Until         string    `placeholder:"DATE" help:"Drop the events after this day or moment."`
	MinEvents     *int      `placeholder:"N" help:"Drop the users who have fewer events."`
	Memory        byteCount `placeholder:"SIZE" help:"The memory for events, such as 8GiB. A larger log goes to temporary files in TMPDIR, with the same results. The default is half of the machine's or the container's."`

	group *train.Group // whose ranks all read the logs
}

// over lays the flags over the defaults, all but --drop-items. An empty --where or --missing clears its list.
func (f readingFlags) over(defaults dataset.Options) dataset.Options {
	options := dataset.Options{
		Format:        cmp.Or(f.Format, defaults.Format),
		Header:        cmp.Or(f.Header, defaults.Header),
		Quote:         cmp.Or(f.Quote, defaults.Quote),
		Columns:       defaults.Columns,
		Labels:        f.Labels,
		CatalogueItem: f.CatalogueItem,
		User:          cmp.Or(f.User, defaults.User),
		Item:          cmp.Or(f.Item, defaults.Item),
		Time:          cmp.Or(f.Time, defaults.Time),
		Order:         cmp.Or(f.Order, defaults.Order),
		Action:        cmp.Or(f.Action, defaults.Action),
		Label:         cmp.Or(f.Label, defaults.Label),
		Timezone:      cmp.Or(f.Timezone, defaults.Timezone),
		DateOrder:     *cmp.Or(f.DateOrder, &defaults.DateOrder),
		TimeUnit:      cmp.Or(f.TimeUnit, defaults.TimeUnit),
		Missing:       defaults.Missing,
		Where:         defaults.Where,
		DropItems:     defaults.DropItems,
		Until:         f.Until,
		MinEvents:     *cmp.Or(f.MinEvents, &defaults.MinEvents),
		Memory:        int64(f.Memory),
	}
	if f.Labels != "" {
		options.Label = f.Label
	}
	for option, clearing := range map[*string]string{
		&options.Format: "auto", &options.Quote: "auto", &options.Order: "none", &options.Action: "none", &options.Label: "none",
	} {
		if *option == clearing {
			*option = ""
		}
	}
	for option, given := range map[*[]string][]string{&options.Where: f.Where, &options.Missing: f.Missing} {
		if given != nil {
			*option = slices.DeleteFunc(slices.Clone(given), func(text string) bool { return text == "" })
		}
	}
	return options
}

func (f readingFlags) check() error {
	if err := f.over(dataset.Options{}).Validate(); err != nil {
		return usageError{err}
	}
	return nil
}

// readLog reads the logs and prints their summary.
func (f readingFlags) readLog(ctx context.Context, paths []string, defaults dataset.Options, console *console) (log *dataset.Log, err error) {
	options := f.over(defaults)
	if f.DropItems != nil {
		if options.DropItems, err = readIDs(ctx, *f.DropItems); err != nil {
			return nil, err
		} else if options.DropItems == nil && *f.DropItems != "" {
			console.warn(*f.DropItems + " is empty, so no item is dropped")
		}
	}
	go collectWithin(ctx, options.MemoryLimit())
	if log, err = readTables(ctx, f.group.Read, paths, options); err != nil {
		return nil, err
	}
	if f.DropItems != nil {
		isItem := func(id string) bool { _, found := slices.BinarySearch(log.Items, id); return found }
		for _, id := range log.Summary.UnmatchedItems {
			if err := refuseRow(*f.DropItems, id, isItem); err != nil {
				return nil, err
			}
		}
	}
	console.notef("%s", log.Summary)
	console.achieve(log.Summary)
	return log, nil
}

// logFlags say how to read logs, and how to divide them.
type logFlags struct {
	readingFlags
	Holdout string `placeholder:"RULE" help:"What to evaluate on: auto (the default: the newest days, which training then learns too), last (each user's last event), last-time (all events at the user's last time), a date (all from that day on) or none."`
}

func (f logFlags) check() error {
	if _, err := dataset.ParseHoldout(f.Holdout); err != nil {
		return usagef("--holdout: %v", err)
	}
	return f.readingFlags.check()
}

// read reads and divides the logs, with the flags laid over the defaults.
func (f logFlags) read(ctx context.Context, paths []string, defaults dataset.Options, console *console) (*dataset.Split, error) {
	log, err := f.readLog(ctx, paths, defaults, console)
	if err != nil {
		return nil, err
	}
	return log.Split(dataset.Holdout(f.Holdout))
}

// remembered is how a model's log was read, for a command that needs no labels.
func remembered(path string, trained model.Provenance) (dataset.Options, error) {
	options, err := dataset.Remembered(trained.Log)
	if err != nil {
		return options, fmt.Errorf("%s: %w", path, err)
	}
	options.Label = ""
	return options, nil
}
