package dataset

import (
	"context"
	"errors"
	"fmt"

	"github.com/transducer/transducer/model/dataset/internal/jsonl"
	"github.com/transducer/transducer/model/dataset/internal/parquet"
	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/sequences"
	"github.com/transducer/transducer/model/dataset/internal/table"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// Read makes one log of the files and folders. A file is a table, lines of a user and then items, JSON Lines or
// Parquet, and text may be in gzip or zstd. A folder stands for the files in and below it, except those whose names
// start with _ or a dot, and each key=value folder in a file's path is a column of that file.
//
// Where the files have times, the order in which they are named does not matter. They are read on all cores, with the
// same result as on one.
func Read(ctx context.Context, paths []string, options Options) (*Log, error) {
	r, err := newReader(options)
	if err != nil {
		return nil, err
	}
	return r.read(ctx, paths)
}

func (r *reader) read(ctx context.Context, paths []string) (*Log, error) {
	defer r.space.Close()
	options := r.options
	files, err := findFiles(ctx, options.Mounts, paths, &r.summary)
	if err != nil {
		return nil, err
	}
	if options.Labels != "" {
		if _, err := stat(options.Mounts, options.Labels); err != nil {
			return nil, fmt.Errorf("Options.Labels %w", err)
		}
	}
	if err := r.readFiles(ctx, files); err != nil {
		return nil, err
	}
	if err := r.repeats.err(); err != nil {
		return nil, err
	}
	if options.DateOrder, err = r.times.Settle(); err != nil {
		return nil, err
	} else if options.DateOrder == timeparse.MonthFirst {
		r.takeMonthFirst()
	}
	if err := r.refuseCopies(); err != nil {
		return nil, err
	}
	if options.Labels != "" {
		if err := r.readLabels(ctx); err != nil {
			return nil, fmt.Errorf("Options.Labels %w", err)
		}
		options.Label = "" // it is no column of the next log
	}
	r.summary.Files = len(files)
	log, err := r.finish(ctx, options)
	if err != nil && len(paths) == 1 {
		return nil, fmt.Errorf("%s: %w", paths[0], err)
	} else if err != nil {
		return nil, err
	}
	if r.orderHint != "" && log.hasTies() {
		log.Summary.Notes = append(log.Summary.Notes, r.orderHint)
	}
	return log, nil
}

// readContent chooses the format's reader.
func readContent(content scan.Content, options schema.Options, sink schema.PartSink) error {
	format := options.Format
	switch {
	case content.IsParquet && format != "" && format != schema.FormatParquet:
		return fmt.Errorf("this is a Parquet file, and Options.Format is %s", format)
	case content.IsParquet:
		return parquet.Read(content.File, options, sink)
	}
	first, err := content.Sample()
	switch {
	case first == nil:
		return err
	case format == schema.FormatParquet:
		return errors.New("this is not a Parquet file, as Options.Format says")
	case format == schema.FormatJSONLines || format == "" && jsonl.Recognise(first):
		return jsonl.Read(content.Lines, options, sink)
	case format != schema.FormatSequences:
		if err := table.Read(content.Lines, first, options, sink); !errors.Is(err, table.ErrSequences) {
			return err
		}
	}
	return sequences.Read(content.Lines, first, options, sink)
}
