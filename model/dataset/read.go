package dataset

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read makes one log of the files: tables with a header, or lines of
// user::item::rating::time, plain or gzipped. Where the files have times, the
// order in which they are named does not matter.
func Read(ctx context.Context, paths []string, options Options) (*Log, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if err := checkPaths(paths); err != nil {
		return nil, err
	}
	clock, err := newClock(options)
	if err != nil {
		return nil, err
	}
	conditions, err := parseConditions(options)
	if err != nil {
		return nil, err
	}
	r := reader{options: options, clock: clock, conditions: conditions, builder: newBuilder()}
	r.acted = options.Action != ""
	for _, path := range paths {
		timed, err := r.readFile(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if err := r.endSource(path, timed); err != nil {
			return nil, err
		}
	}
	if options.DateOrder, err = clock.settle(r.times); err != nil {
		return nil, err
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

// reader holds what the files of one log share.
type reader struct {
	*builder
	options    Options
	clock      *clock
	conditions []condition
}

func (r *reader) readFile(ctx context.Context, path string) (timed bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return false, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	text, err := openText(file)
	if err != nil {
		return false, err
	}
	r.clock.startFile(path)
	return r.readTable(ctx, newLines(text))
}

const bufferBytes = 64 << 10

var otherFormats = []struct{ magic, name string }{
	{"PK\x03\x04", "a zip archive or a spreadsheet workbook"},
	{"PAR1\x15", "a Parquet file"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd"},
}

func openText(file io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(file, bufferBytes)
	start, _ := buffered.Peek(8) // a failure comes again with the first read
	for _, format := range otherFormats {
		if bytes.HasPrefix(start, []byte(format.magic)) {
			return nil, fmt.Errorf("this is %s; give the log as CSV, plain or gzipped", format.name)
		}
	}
	file = buffered
	if bytes.HasPrefix(start, []byte("\x1f\x8b")) {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		file = unzipped
	}
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop)), nil
}
