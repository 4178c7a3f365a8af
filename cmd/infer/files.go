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
func readText(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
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
}

// checkWritable finds a bad --out before the work is done. It also guards the
// first log in a call such as: train --out *.csv
func (f outFlags) checkWritable() error {
	if info, err := os.Stat(f.Out); err == nil {
		if !info.Mode().IsRegular() {
			return fmt.Errorf("--out %s is a folder or a device; name a file", f.Out)
		}
		header, err := weights.ReadHeader(f.Out)
		isModel := err == nil && header.Metadata["transducer.format"] != "" || errors.Is(err, weights.ErrDamaged)
		if info.Size() > 0 && !isModel {
			return fmt.Errorf("--out %s exists and is not a model; it was left as it is", f.Out)
		}
	}
	return probeFolder("--out "+f.Out, f.Out)
}

// probeFolder finds out whether a file can be made beside path. Its error starts with subject.
func probeFolder(subject, path string) error {
	probe, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", subject, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func (f outFlags) save(ctx context.Context, snapshot *model.Snapshot, console *console) (size int64, err error) {
	if err := snapshot.Save(ctx, f.Out, model.SaveOptions{Plain: f.Plain}); err != nil {
		return 0, err
	}
	info, err := os.Stat(f.Out)
	if err != nil {
		return 0, err
	}
	about := snapshot.Describe()
	console.notef("wrote %s: model %s, %d items, %s", f.Out, about.ID, about.Items, byteSize(info.Size()))
	return info.Size(), nil
}
