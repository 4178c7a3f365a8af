package scan

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/transducer/transducer/internal/mounts"
)

const bufferBytes = 64 << 10

// SampleLines bounds the search for a header, and the rows that show what a column holds.
const SampleLines = 64

var otherFormats = []struct{ magic, name string }{
	{"PK\x03\x04", "a zip archive or a spreadsheet workbook"},
	{"\xd0\xcf\x11\xe0", "a spreadsheet workbook"},
	{"BZh91AY", "compressed with bzip2"},
	{"\xfd7zXZ", "compressed with xz"},
	{"PARE\x15", "an encrypted Parquet file"},
	{"Obj\x01", "an Avro file"},
	{"version https://git-lfs", "a Git LFS pointer, not the file itself"},
}

// File is an open file, here or in a mounted file system.
type File = mounts.File

// Content is an open file, known by its first bytes and not by its name.
type Content struct {
	File      File
	IsParquet bool
	Lines     *Lines // decompressed and in UTF-8
}

// Open calls use with the content of a file.
func Open(ctx context.Context, files mounts.Table, path string, use func(Content) error) (err error) {
	file, err := files.OpenAt(path)
	if err != nil {
		return mounts.Cause(err)
	}
	// A mounted file tells of a failed read again, which a parser may have taken for damage or for the end.
	defer func() {
		if failure := file.Close(); failure != nil && ctx.Err() == nil {
			err = mounts.Cause(failure)
		}
	}()
	// Only closing ends a read that waits on a silent pipe.
	stop := context.AfterFunc(ctx, func() { _ = file.Close() })
	defer func() {
		if !stop() {
			err = ctx.Err()
		}
	}()
	buffered := bufio.NewReaderSize(file, bufferBytes)
	start, _ := buffered.Peek(32) // a failure comes again with the first read
	starts := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	for _, format := range otherFormats {
		if starts(format.magic) {
			return fmt.Errorf("this is %s; give the log as CSV, JSON Lines or Parquet, plain or in gzip or zstd", format.name)
		}
	}
	var text io.Reader = buffered
	switch {
	case starts("\x1f\x8b"):
		if text, err = gzip.NewReader(buffered); err != nil {
			return cutShort(err)
		}
	case starts("\x28\xb5\x2f\xfd"), starts("\x50\x2a\x4d\x18"): // pzstd starts with a frame to skip
		decoder, err := zstd.NewReader(buffered)
		if err != nil {
			return err
		}
		defer decoder.Close()
		text = decoder
	}
	return use(Content{file, starts("PAR1\x15"), newLines(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))})
}

func cutShort(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is cut short")
	}
	return err
}

// Sample returns the first lines, or nil if the file has only blank ones.
func (c Content) Sample() ([][]byte, error) {
	for wanted := SampleLines; ; wanted *= 2 {
		first, err := c.Lines.Peek(wanted)
		filled := slices.IndexFunc(first, func(line []byte) bool { return !IsBlank(line) })
		switch {
		case err != nil:
			return nil, err
		case filled < 0 && len(first) < wanted && c.Lines.Ended():
			return nil, nil
		case filled < 0 && len(first) < wanted:
			return nil, fmt.Errorf("the first %d MiB are blank", MaxLineBytes>>20)
		case filled < 0:
			continue
		case bytes.HasPrefix(first[filled], []byte("PAR1\x15")):
			return nil, errors.New("this is a Parquet file inside gzip or zstd; unpack it first")
		case bytes.IndexByte(first[filled], 0) >= 0:
			return nil, errors.New("this is not text in UTF-8, or in UTF-16 with a byte-order mark")
		}
		return first, nil
	}
}
