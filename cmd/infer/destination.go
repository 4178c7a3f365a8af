package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/transducer/transducer/internal/wholefile"
)

// destination is the file of --out.
type destination struct{ path string }

// openDestination finds a bad --out before the work is done. A file that is there must be of the kind that is to be
// written, which guards the first log in a call such as: train --out *.csv
func openDestination(_ context.Context, path, kind string, isOfKind func(*io.SectionReader) (bool, error)) (*destination, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("--out %s is a folder or a device; name a file", path)
	} else if err == nil && info.Size() > 0 {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		if is, _ := isOfKind(io.NewSectionReader(file, 0, info.Size())); !is {
			return nil, fmt.Errorf("--out %s exists and is not %s; it was left as it is", path, kind)
		}
	}
	return &destination{path}, probeFolder("--out "+path, path)
}

// write replaces the file with what fill writes, unless that fails.
func (d *destination) write(ctx context.Context, fill func(*os.File) error) (size int64, err error) {
	var temporary string
	err = wholefile.Replace(ctx, d.path, func(file *os.File) (err error) {
		temporary = file.Name()
		if err = fill(file); err == nil {
			size, err = file.Seek(0, io.SeekEnd)
		}
		return err
	})
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == temporary {
		return 0, fmt.Errorf("--out %s: %w", d.path, failure.Err)
	}
	return size, err
}
