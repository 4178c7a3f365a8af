package dataset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// reader holds what the files of one log share. Several files are read at once, and it takes their parts in order.
type reader struct {
	*builder
	options       Options
	formatOptions schema.Options
	rangeBytes    int              // of text; 0 for the usual size
	idle          chan *partReader // one for each core; nil until it is needed

	times     *timeparse.Parser
	settled   []timeparse.State // by the files that have been taken
	repeats   repeats
	orderHint string
}

func newReader(options Options) (*reader, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	times, timesErr := options.timeParser()
	conditions, whereErr := parseConditions(options)
	if err := cmp.Or(timesErr, whereErr); err != nil {
		return nil, err
	}
	r := &reader{builder: newBuilder(options.namesAction(), options), options: options, times: times, settled: statesOf(parsersOf(times, conditions))}
	r.ordered, r.guessing = options.Order != "", options.Action == AutoAction
	r.formatOptions = schema.Options{Roles: rolesOf(options, conditions), Format: options.Format, Header: options.Header, Quote: options.Quote, Zone: times.Zone()}
	return r, nil
}

func (o *Options) namesAction() bool { return o.Action != "" && o.Action != AutoAction }

func rolesOf(options Options, conditions []condition) schema.Roles {
	roles := schema.Roles{
		User:   schema.NewRole("User", options.User),
		Item:   schema.NewRole("Item", options.Item),
		Time:   schema.NewRole("Time", options.Time),
		Order:  schema.NewRole("Order", options.Order),
		Action: schema.NewRole("Action", options.Action),
	}
	if roles.GuessAction = options.Action == AutoAction; roles.GuessAction {
		roles.Action.Given = ""
	}
	if options.Labels == "" {
		roles.Label = schema.NewRole("Label", options.Label)
	}
	for _, name := range options.Columns {
		roles.Kept = append(roles.Kept, schema.NewRole("Columns", name))
	}
	for _, c := range conditions {
		roles.Tested = append(roles.Tested, schema.NewRole("Where", c.column))
	}
	return roles
}

// readFiles has a file open for each core, since a compressed one is unpacked by a single core.
func (r *reader) readFiles(ctx context.Context, paths []string) error {
	r.idle = make(chan *partReader, r.cores)
	for range r.cores {
		r.idle <- nil
	}
	var reading sync.WaitGroup
	var open []*file
	closeAll := func() {
		for _, f := range open {
			f.cancel()
		}
		reading.Wait()
		open = nil
	}
	defer closeAll()
	for ; len(paths) > 0; paths, open = paths[1:], open[1:] {
		if len(open) > 0 && !slices.Equal(open[0].from, r.settled) {
			closeAll() // they were begun before the order of day and month was known
		}
		for len(open) < min(int(r.cores), len(paths)) && (len(open) == 0 || r.canReadTwice(paths[len(open)])) {
			open = append(open, r.startFile(ctx, paths[len(open)], &reading))
		}
		if err := r.takeFile(ctx, open[0]); err != nil {
			return err
		}
	}
	r.idle, r.counts = nil, lengthened(r.counts, r.vocabularies[userText].len())
	return nil
}

func (r *reader) canReadTwice(path string) bool {
	info, err := stat(r.options.Mounts, path)
	return err == nil && info.Mode().IsRegular()
}

func (r *reader) takeFile(ctx context.Context, f *file) error {
	records := 0
	for part := range f.results {
		r.times.Add(part.doubts)
		if err := r.add(part.chunks); err != nil {
			return fmt.Errorf("%s: %w", f.path, err)
		}
		records += part.records
		r.summary.SkippedRows += part.skipped
		r.summary.FilteredRows += part.filtered
		r.repeats.add(&part.lists, f.path, f.layout)
	}
	if err := cmp.Or(ctx.Err(), f.err); err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	r.settled = slices.Clone(f.progress.Load().times)
	r.settled[0] = r.settled[0].InNextFile()
	r.times.State, r.acted = r.settled[0], r.acted || f.acted
	if l := f.layout; l != nil && !l.Empty {
		r.summary.Columns = appendNew(r.summary.Columns, l.String())
		r.summary.Notes = appendNew(r.summary.Notes, l.Notes...)
		r.orderHint = cmp.Or(r.orderHint, l.OrderHint)
	}
	if records == 0 {
		r.summary.EmptyFiles = append(r.summary.EmptyFiles, f.path)
		return nil
	}
	return r.endSource(source{name: f.path, record: f.layout.Record}, f.layout.Time != schema.Absent)
}

func appendNew(lines []string, more ...string) []string {
	for _, line := range more {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
