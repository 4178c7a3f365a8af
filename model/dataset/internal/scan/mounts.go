package scan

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

// Mounts are file systems by how their paths start. Any other path is the machine's own.
type Mounts map[string]fs.FS

// find gives the file system of the longest start that a path has, or nil, and the name there.
func (m Mounts) find(path string) (fsys fs.FS, name string) {
	longest := -1
	for start, mounted := range m {
		if len(start) > longest && strings.HasPrefix(path, start) {
			fsys, name, longest = mounted, strings.TrimSuffix(path[len(start):], "/"), len(start)
		}
	}
	return fsys, name
}

// Has reports whether a path is in one of the file systems.
func (m Mounts) Has(path string) bool {
	fsys, _ := m.find(path)
	return fsys != nil
}

// Open opens a file. As with the other methods, the error does not name the path.
func (m Mounts) Open(path string) (_ File, err error) {
	var opened fs.File
	if fsys, name := m.find(path); fsys != nil {
		opened, err = fsys.Open(name)
	} else {
		opened, err = os.Open(path)
	}
	if err != nil {
		return nil, cause(err)
	}
	if file, ok := opened.(File); ok {
		return file, nil
	}
	return nil, errors.Join(errors.New("a file of Options.Mounts must be an io.ReaderAt"), opened.Close())
}

// Stat follows links.
func (m Mounts) Stat(path string) (info fs.FileInfo, err error) {
	if fsys, name := m.find(path); fsys == nil {
		info, err = os.Stat(path)
	} else if info, err = fs.Stat(fsys, name); err == nil && !info.IsDir() && strings.HasSuffix(path, "/") {
		return nil, errors.New("not a directory")
	}
	return info, cause(err)
}

// ReadDir lists a folder by name.
func (m Mounts) ReadDir(path string) (entries []fs.DirEntry, err error) {
	if fsys, name := m.find(path); fsys != nil {
		entries, err = fs.ReadDir(fsys, name)
	} else {
		entries, err = os.ReadDir(path)
	}
	return entries, cause(err)
}

// ReadFile returns a whole file.
func (m Mounts) ReadFile(path string) ([]byte, error) {
	file, err := m.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(file)
}

// Join is [filepath.Join], which would make one slash of the two in s3://.
func (m Mounts) Join(folder, name string) string {
	if m.Has(folder) {
		return strings.TrimSuffix(folder, "/") + "/" + name
	}
	return filepath.Join(folder, name)
}

// Dir is likewise [filepath.Dir].
func (m Mounts) Dir(path string) string {
	if m.Has(path) {
		return path[:strings.LastIndex(path, "/")+1]
	}
	return filepath.Dir(path)
}

func cause(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}
