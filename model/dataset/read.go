package dataset

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
)

// Read makes one log of the files: tables, lines of a user and then items, JSON
// Lines or Parquet. Text may be in gzip or zstd. Where the files have times, the
// order in which they are named does not matter.
func Read(ctx context.Context, paths []string, options Options) (*Log, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if err := checkPaths(paths); err != nil {
		return nil, err
	}
	if options.Labels != "" {
		if err := checkPaths([]string{options.Labels}); err != nil {
			return nil, fmt.Errorf("--labels %w", err)
		}
	}
	clock, err := newClock(options)
	if err != nil {
		return nil, err
	}
	conditions, err := parseConditions(options)
	if err != nil {
		return nil, err
	}
	r := reader{options: options, clock: clock, conditions: conditions, builder: newBuilder(options.Action != "", len(options.Columns))}
	defer r.numbering.Wait()
	for _, path := range paths {
		r.path, r.layout = path, nil
		if err := withContent(ctx, path, func(content content) error { return r.readFile(ctx, content) }); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if err := r.endSource(path, r.layout != nil && r.layout.time != absent); err != nil {
			return nil, err
		}
	}
	if options.DateOrder, err = clock.settle(r.eachChunk); err != nil {
		return nil, err
	}
	if options.Labels != "" {
		if err := r.readCatalogue(ctx); err != nil {
			return nil, fmt.Errorf("--labels %s: %w", options.Labels, err)
		}
		options.Label = "" // it is no column of the next log
	}
	r.summary.Files = len(paths)
	log, err := r.finish(options)
	if err != nil && len(paths) == 1 {
		return nil, fmt.Errorf("%s: %w", paths[0], err)
	}
	return log, err
}

// checkPaths finds a mistyped last name before the first file has been read.
func checkPaths(paths []string) error {
	if len(paths) == 0 {
		return errors.New("no log was named")
	}
	bySize := map[int64][]os.FileInfo{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return fmt.Errorf("%s: %w", path, errors.Unwrap(err))
		}
		if info.IsDir() {
			return fmt.Errorf("%s is a folder; name the files in it", path)
		}
		if slices.ContainsFunc(bySize[info.Size()], func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			return fmt.Errorf("%s is named twice, which would double its events", path)
		}
		bySize[info.Size()] = append(bySize[info.Size()], info)
	}
	return nil
}

// readFile leaves the file's layout in the reader.
func (r *reader) readFile(ctx context.Context, content content) error {
	format := r.options.Format
	switch {
	case content.isParquet && format != "" && format != formatParquet:
		return fmt.Errorf("this is a Parquet file, and --format is %s", format)
	case content.isParquet:
		return r.readParquet(ctx, content.file)
	}
	first, err := content.sample()
	if first == nil {
		return err
	}
	switch {
	case format == formatParquet:
		return errors.New("this is not a Parquet file, as --format says")
	case format == formatJSONLines || format == "" && first.isJSON():
		return r.readJSONLines(ctx, content.lines)
	case format == formatSequences:
		return r.readSequences(ctx, content.lines, first)
	}
	layout, err := first.findLayout(rolesOf(r.options, r.conditions), r.options)
	if errors.Is(err, errSequences) {
		return r.readSequences(ctx, content.lines, first)
	} else if err != nil {
		return err
	}
	return r.readTable(ctx, content.lines, layout)
}

// jsonStart does not take an id such as {3F25-04E0}, or a title in brackets, for JSON.
var jsonStart = regexp.MustCompile(`^(\[\s*)?\{\s*(["'}]|$)|^\[$`)

// isJSON looks past a stray first line, so that the error is about that line.
func (s sample) isJSON() bool {
	rows := s.rows()
	return slices.ContainsFunc(rows[:min(len(rows), 2)], func(line []byte) bool { return jsonStart.Match(trim(line)) })
}
