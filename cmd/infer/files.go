package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/weights"
)

// asText drops a byte-order mark, and decodes UTF-16 that has one.
func asText(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// readText returns a whole file of at most limit bytes.
func readText(ctx context.Context, path string, limit int64) ([]byte, error) {
	file, err := anywhere(ctx).Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(asText(file), limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %s", path, byteSize(limit))
	}
	return text, err
}

// outFlags say where and how to write a model.
type outFlags struct {
	Out   string `required:"" placeholder:"MODEL" help:"The model file to write. An old one is replaced only once the new one is whole."`
	Plain bool   `help:"Write ordinary safetensors, which PyTorch loads, without compression."`

	destination *destination // after claim
}

// isModel also takes a damaged one.
func isModel(file *io.SectionReader) bool {
	header, err := weights.ReadHeaderFrom(file, file.Size())
	return err == nil && header.Metadata["transducer.format"] != "" || errors.Is(err, weights.ErrDamaged)
}

// probeFolder finds out whether a file can be made beside path. Its error starts with subject.
func probeFolder(subject, path string) error {
	probe, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", subject, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func (f *outFlags) save(ctx context.Context, snapshot *model.Snapshot, console *console) (size int64, err error) {
	size, err = f.destination.write(ctx, func(file *os.File) error { return snapshot.SaveTo(ctx, file, model.SaveOptions{Plain: f.Plain}) })
	if err != nil {
		return 0, err
	}
	about := snapshot.Describe()
	console.notef("wrote %s: model %s, %d items, %s", f.Out, about.ID, about.Items, byteSize(size))
	return size, nil
}
