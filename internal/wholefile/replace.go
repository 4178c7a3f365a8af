// Package wholefile writes files that appear whole or not at all.
package wholefile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace fills a temporary file beside path, syncs it and renames it over path. As
// with a direct write, a link is followed, an old file keeps its permissions, and a new
// one gets the umask's.
func Replace(ctx context.Context, path string, fill func(*os.File) error) error {
	return replace(ctx, path, true, fill)
}

func replace(ctx context.Context, path string, unnamed bool, fill func(*os.File) error) (err error) {
	old, err := StatRegular(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	directory := filepath.Dir(path)
	removeAbandoned(directory)
	file, err := createTemporary(directory, unnamed)
	if err != nil {
		return err
	}
	defer file.release()
	defer func() {
		if err != nil {
			_ = file.Close()
			_ = os.Remove(file.path)
		}
	}()
	if old != nil {
		if err := file.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	if err := fill(file.File); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := file.link(file.path); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := os.Rename(file.path, path); err != nil {
		return err
	}
	syncDirectory(directory)
	return nil
}

// StatRegular is [os.Stat] for what must be neither a directory, a pipe nor a device.
func StatRegular(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("this is a directory, not a file")
	case !info.Mode().IsRegular():
		return nil, errors.New("this is a pipe or a device, not a regular file")
	}
	return info, nil
}

// syncDirectory makes a rename survive a power cut, on the systems that allow it.
func syncDirectory(path string) {
	if directory, err := os.Open(path); err == nil {
		_ = directory.Sync()
		_ = directory.Close()
	}
}
