package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/transducer/transducer/cmd/infer/internal/s3"
	"github.com/transducer/transducer/internal/mounts"
	"github.com/transducer/transducer/internal/wholefile"
)

// destination is the file or the object of --out.
type destination struct {
	path   string
	object *s3.Claim // nil for a file
}

// openDestination finds a bad --out before the work is done. What is there must be of the kind that is to be
// written, which guards the first log in a call such as: train --out *.csv
func openDestination(ctx context.Context, path, kind string, isOfKind func(*io.SectionReader) bool) (d *destination, err error) {
	store := s3.Pinned(ctx)
	files := mounts.Table{s3.Scheme: store}
	switch info, err := files.Stat(path); {
	case err == nil && !info.Mode().IsRegular(), isRemote(path) && strings.HasSuffix(path, "/"):
		return nil, fmt.Errorf("--out %s is a folder or a device; name a file", path)
	case err != nil && isRemote(path) && !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("--out %s: %w", path, mounts.Cause(err))
	case err == nil && info.Size() > 0:
		file, err := files.OpenAt(path)
		if err != nil {
			return nil, err
		}
		replaceable := isOfKind(io.NewSectionReader(file, 0, info.Size()))
		if err := file.Close(); err != nil { // as when the object could not be read
			return nil, err
		} else if !replaceable {
			return nil, fmt.Errorf("--out %s exists and is not %s; it was left as it is", path, kind)
		}
	}
	if d = (&destination{path: path}); !isRemote(path) {
		return d, probeFolder("--out "+path, path)
	}
	if d.object, err = store.Claim(strings.TrimPrefix(path, s3.Scheme)); err != nil {
		return nil, fmt.Errorf("--out %s cannot be written: %w", path, mounts.Cause(err))
	}
	if err := wholefile.Scratch(func(*os.File) error { return nil }); err != nil {
		return nil, d.scratchError(err)
	}
	return d, nil
}

func (d *destination) scratchError(err error) error {
	return fmt.Errorf("--out %s is made in the temporary folder %s (TMPDIR): %w", d.path, os.TempDir(), mounts.Cause(err))
}

// write replaces the file or the object with what fill writes, unless that fails.
func (d *destination) write(ctx context.Context, fill func(*os.File) error) (size int64, err error) {
	var temporary string
	measured := func(file *os.File) (err error) {
		temporary = file.Name()
		if err = fill(file); err == nil {
			size, err = file.Seek(0, io.SeekEnd)
		}
		if err == nil && d.object != nil {
			err = d.object.Put(ctx, io.NewSectionReader(file, 0, size))
		}
		return err
	}
	if d.object == nil {
		err = wholefile.Replace(ctx, d.path, measured)
	} else {
		err = wholefile.Scratch(measured)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == temporary {
		if d.object != nil {
			return 0, d.scratchError(err)
		}
		return 0, fmt.Errorf("--out %s: %w", d.path, failure.Err)
	}
	return size, err
}
