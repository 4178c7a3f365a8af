package dataset

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// progress is all that reading a part depends on in the parts before it.
type progress struct {
	lines int               // that they have taken
	times []timeparse.State // of the events, and then of each condition on a time
}

func parsersOf(times *timeparse.Parser, conditions []condition) []*timeparse.Parser {
	parsers := []*timeparse.Parser{times}
	for _, c := range conditions {
		if c.times != nil {
			parsers = append(parsers, c.times)
		}
	}
	return parsers
}

func statesOf(parsers []*timeparse.Parser) (states []timeparse.State) {
	for _, parser := range parsers {
		states = append(states, parser.State)
	}
	return states
}

// after returns the progress after a part that was read from a guess. It fails if the guess made a difference.
func (p progress) after(guess, to progress) (next progress, ok bool) {
	next = progress{to.lines, slices.Clone(p.times)}
	for i, state := range p.times {
		if next.times[i], ok = state.After(guess.times[i], to.times[i]); !ok {
			return p, false
		}
	}
	return next, p.lines == guess.lines
}

// file reads the parts of one file on all cores. Each part starts from a guess at the progress before it and, in the rare
// case that this was wrong, is read again in its turn. So the results are those of reading from the top. It is a [schema.PartSink].
type file struct {
	log    *reader
	path   string
	from   []timeparse.State
	cancel context.CancelFunc // closes the file
	// ctx is the parts'. The first that fails ends it, with its error as the cause.
	ctx  context.Context
	fail context.CancelCauseFunc

	layout *schema.Layout
	contents
	progress atomic.Pointer[progress] // after the parts that have had their turn
	turn     chan struct{}            // is closed when the last part has had its turn
	held     chan struct{}            // bounds the parts that hold text

	results chan *partResult
	err     error // comes after the results
}

// startFile reads a file on another goroutine.
func (r *reader) startFile(ctx context.Context, path string, reading *sync.WaitGroup) *file {
	const mostAhead = 1 << 12 // parts that are read while earlier files are
	f := &file{log: r, path: path, from: r.settled, turn: make(chan struct{}), held: make(chan struct{}, 4*r.cores), results: make(chan *partResult, mostAhead)}
	ctx, f.cancel = context.WithCancel(ctx)
	f.ctx, f.fail = context.WithCancelCause(ctx)
	f.progress.Store(&progress{times: r.settled})
	close(f.turn)
	reading.Go(func() { f.read(ctx) })
	return f
}

func (f *file) read(ctx context.Context) {
	defer close(f.results)
	defer f.cancel()
	options := f.log.formatOptions
	options.Partitions, options.Prober = partitionsOf(f.path), new(timeparse.Prober)
	f.err = scan.Open(ctx, f.log.options.Mounts, f.path, func(content scan.Content) error {
		// A silent pipe must be closed. Parquet is left open, so that a failed read is reported and not the damage that it looks like.
		if !content.IsParquet {
			defer context.AfterFunc(f.ctx, f.cancel)()
		}
		if f.log.rangeBytes > 0 {
			content.Lines.SetRangeBytes(f.log.rangeBytes)
		}
		err := readContent(content, options, f)
		<-f.turn
		return cmp.Or(context.Cause(f.ctx), err)
	})
	if ctx.Err() != nil {
		f.err = cmp.Or(context.Cause(f.ctx), ctx.Err())
	}
}

// Start comes before the first part.
func (f *file) Start(layout *schema.Layout) {
	named := f.log.options.namesAction()
	f.layout, f.contents = layout, contents{
		acted: named || f.log.guessing && layout.Action != schema.Absent, needsAction: named && !layout.IsExport,
		labelled: layout.Label != schema.Absent, ordered: f.log.ordered,
	}
}

// AddPart waits for a core, and starts the part on it.
func (f *file) AddPart(part schema.Part) error {
	f.held <- struct{}{}
	core := <-f.log.idle
	guess, turn, next := progress{part.Before, f.progress.Load().times}, f.turn, make(chan struct{})
	f.turn = next
	go func() {
		result, to := f.readOn(core, part, guess)
		if <-turn; f.ctx.Err() == nil {
			f.settle(part, result, guess, to)
		}
		if part.Release != nil {
			part.Release()
		}
		<-f.held
		close(next)
	}()
	if part.Long {
		<-next
	}
	return f.ctx.Err()
}

func (f *file) readOn(core *partReader, part schema.Part, from progress) (*partResult, progress) {
	if core == nil {
		core = newPartReader(f.log)
	}
	defer func() { f.log.idle <- core }()
	return core.read(f.ctx, f, part, from)
}

// settle is a part's turn.
func (f *file) settle(part schema.Part, result *partResult, guess, to progress) {
	from := *f.progress.Load()
	next, ok := from.after(guess, to)
	if !ok {
		result, next = f.readOn(<-f.log.idle, part, from)
	}
	f.progress.Store(&next)
	select {
	case f.results <- result:
	case <-f.ctx.Done():
	}
	if result.err != nil {
		f.fail(result.err)
	}
}
