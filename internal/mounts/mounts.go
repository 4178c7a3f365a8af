// Package mounts joins other file systems, such as an object store, to the machine's own.
package mounts

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// File is an open file. ReadAt works only if it is a regular one.
type File interface {
	fs.File
	io.ReaderAt
}

// Table has file systems by how their paths start. Any other path is the machine's own. It is itself a file system of
// whole paths, and its errors are [fs.PathError].
type Table map[string]fs.FS

// find gives the file system of the longest start that a path has, or nil, and the name there.
func (t Table) find(path string) (fsys fs.FS, name string) {
	longest := -1
	for start, mounted := range t {
		if len(start) > longest && strings.HasPrefix(path, start) {
			fsys, name, longest = mounted, strings.TrimSuffix(path[len(start):], "/"), len(start)
		}
	}
	return fsys, name
}

// Has reports whether a path is in one of the file systems.
func (t Table) Has(path string) bool {
	fsys, _ := t.find(path)
	return fsys != nil
}

// Open opens a file.
func (t Table) Open(path string) (fs.File, error) { return t.OpenAt(path) }

// OpenAt is Open for a file that may be read at any offset.
func (t Table) OpenAt(path string) (_ File, err error) {
	var opened fs.File
	if fsys, name := t.find(path); fsys != nil {
		opened, err = fsys.Open(name)
	} else {
		opened, err = os.Open(path)
	}
	if err != nil {
		return nil, at("open", path, err)
	}
	if file, ok := opened.(File); ok {
		return file, nil
	}
	_ = opened.Close()
	return nil, at("open", path, errors.New("a file of Options.Mounts must be an io.ReaderAt"))
}

// Stat follows links.
func (t Table) Stat(path string) (fs.FileInfo, error) {
	fsys, name := t.find(path)
	if fsys == nil {
		return os.Stat(path)
	}
	info, err := fs.Stat(fsys, name)
	if err == nil && !info.IsDir() && strings.HasSuffix(path, "/") {
		info, err = nil, errors.New("not a directory")
	}
	return info, at("stat", path, err)
}

// ReadDir lists a folder by name.
func (t Table) ReadDir(path string) ([]fs.DirEntry, error) {
	fsys, name := t.find(path)
	if fsys == nil {
		return os.ReadDir(path)
	}
	entries, err := fs.ReadDir(fsys, name)
	return entries, at("list", path, err)
}

// Join is [filepath.Join], which would make one slash of the two in s3://.
func (t Table) Join(folder, name string) string {
	if t.Has(folder) {
		return strings.TrimSuffix(folder, "/") + "/" + name
	}
	return filepath.Join(folder, name)
}

// Dir is likewise [filepath.Dir].
func (t Table) Dir(path string) string {
	if t.Has(path) {
		return path[:strings.LastIndex(path, "/")+1]
	}
	return filepath.Dir(path)
}

// Cause is an error without its operation and path, if it has those.
func Cause(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func at(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: Cause(err)}
}
