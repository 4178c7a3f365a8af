package weights

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// replaceFile fills a temporary file beside path, syncs it and renames it over path. As
// with a direct write, a link is followed, an old file keeps its permissions, and a new
// one gets the umask's.
func replaceFile(ctx context.Context, path string, fill func(io.WriterAt) error) (err error) {
	old, err := statRegular(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	directory := filepath.Dir(path)
	removeAbandoned(directory)
	file, release, err := createTemporary(directory)
	if err != nil {
		return err
	}
	defer release()
	defer func() {
		if err != nil {
			_ = file.Close()
			_ = os.Remove(file.Name())
		}
	}()
	if old != nil {
		if err := file.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	if err := fill(file); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	syncDirectory(directory)
	return nil
}

// syncDirectory makes a rename survive a power cut, on the systems that allow it.
func syncDirectory(path string) {
	if directory, err := os.Open(path); err == nil {
		_ = directory.Sync()
		_ = directory.Close()
	}
}
