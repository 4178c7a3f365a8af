package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
)

// FS is the store that the environment names. It connects when it is first used.
type FS struct {
	ctx    context.Context // since the methods of a file system take none
	client func() (*client, error)
	pins   bool

	mutex   sync.Mutex
	known   map[string]*info            // by name
	folders map[string]map[string]*info // those that were listed, and their entries
}

// Live returns the store as it is at each moment.
func Live(ctx context.Context) *FS {
	return &FS{ctx: ctx, client: sync.OnceValues(func() (*client, error) { return connect(ctx) })}
}

// Pinned returns a store in which each object stays the version that was first seen, or else cannot be read.
func Pinned(ctx context.Context) *FS {
	f := Live(ctx)
	f.pins, f.known, f.folders = true, map[string]*info{}, map[string]map[string]*info{}
	return f
}

// info describes one version of an object, or a folder.
type info struct {
	name     string
	folder   bool
	size     int64
	modified time.Time
	etag     string
}

func infoOf(name string, object minio.ObjectInfo) *info {
	return &info{name: name, size: object.Size, modified: object.LastModified, etag: object.ETag}
}

func (i *info) Name() string       { return i.name }
func (i *info) Size() int64        { return i.size }
func (i *info) ModTime() time.Time { return i.modified }
func (i *info) IsDir() bool        { return i.folder }

// Sys is the ETag, which tells two versions of one size and second apart.
func (i *info) Sys() any { return i.etag }

func (i *info) Mode() fs.FileMode {
	if i.folder {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

func pathError(op, name string, err error) error {
	return &fs.PathError{Op: op, Path: Scheme + name, Err: err}
}

// Stat describes an object or, if there are keys below the name, a folder.
func (f *FS) Stat(name string) (fs.FileInfo, error) {
	found, err := f.stat(name)
	if err != nil {
		return nil, pathError("stat", name, err)
	}
	return found, nil
}

func (f *FS) stat(name string) (*info, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if found := f.known[name]; found != nil {
		return found, nil
	}
	found, err := f.look(name)
	if err == nil && f.pins {
		f.known[name] = found
	}
	return found, err
}

func (f *FS) look(name string) (*info, error) {
	c, err := f.client()
	if err != nil {
		return nil, err
	}
	var object minio.ObjectInfo
	headErr := error(minio.ErrorResponse{Code: minio.NoSuchKey, StatusCode: http.StatusNotFound})
	bucket, key, _ := strings.Cut(name, "/")
	if key != "" {
		object, headErr = c.StatObject(f.ctx, bucket, key, minio.StatObjectOptions{})
	}
	// An empty object may mark a folder, and a policy may deny a folder's name but allow what is below it.
	status := minio.ToErrorResponse(headErr).StatusCode
	if headErr == nil && object.Size == 0 || status/100 == 4 {
		folder := false
		err = f.list(name+"/", 1, func(string, minio.ObjectInfo) bool { folder = true; return false })
		if folder || err == nil && key == "" {
			return &info{name: path.Base(name), folder: true}, nil
		} else if err != nil && headErr != nil { // which, unlike the answer to HEAD, has a reason
			return nil, err
		}
	}
	if headErr != nil {
		return nil, c.explain(headErr)
	}
	return infoOf(path.Base(name), object), nil
}

// list yields every object whose name starts so, however many pages that takes. A page of 0 is the store's largest.
func (f *FS) list(start string, page int, yield func(name string, object minio.ObjectInfo) bool) error {
	c, err := f.client()
	if err != nil {
		return err
	}
	bucket, prefix, _ := strings.Cut(start, "/")
	for object := range c.ListObjectsIter(f.ctx, bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true, MaxKeys: page, FetchOwner: new(false)}) {
		if object.Err != nil {
			return fmt.Errorf("listing it failed: %w", c.explain(object.Err))
		}
		if !yield(bucket+"/"+object.Key, object) {
			return nil
		}
	}
	return f.ctx.Err() // which ends a listing silently
}

// isMarker knows the empty objects that consoles and Hadoop leave to stand for a folder.
func isMarker(name string, object minio.ObjectInfo) bool {
	return strings.HasSuffix(name, "/") || object.Size == 0 && strings.HasSuffix(name, "_$folder$")
}

// ReadDir lists a folder. A pinned store learns all that is below it at once, so a thousand partitions cost no more requests than one.
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	entries, listed := f.folders[name]
	if !listed {
		folders, err := f.listTree(name)
		if err != nil {
			return nil, pathError("list", name, err)
		}
		if entries = folders[name]; f.pins {
			f.pin(folders)
		}
	}
	var sorted []fs.DirEntry
	for _, entry := range slices.Sorted(maps.Keys(entries)) {
		sorted = append(sorted, fs.FileInfoToDirEntry(entries[entry]))
	}
	return sorted, nil
}

func (f *FS) pin(folders map[string]map[string]*info) {
	maps.Copy(f.folders, folders)
	for folder, entries := range folders {
		for entry, found := range entries {
			f.known[folder+"/"+entry] = cmp.Or(f.known[folder+"/"+entry], found)
		}
	}
}

// listTree gives the entries of a folder and of each below it.
func (f *FS) listTree(root string) (folders map[string]map[string]*info, err error) {
	folders = map[string]map[string]*info{root: {}}
	var clash error
	err = f.list(root+"/", 0, func(name string, object minio.ObjectInfo) bool {
		for folder := root; !isMarker(name, object); {
			entry := firstPart(name[len(folder)+1:])
			whole := folder + "/" + entry
			if whole == name {
				folders[folder][entry] = infoOf(entry, object)
				break
			}
			// A key is listed before those that it is a prefix of.
			if old := folders[folder][entry]; old != nil && old.size > 0 {
				clash = fmt.Errorf("%s is both an object and a folder; rename one of them", Scheme+whole)
			}
			if folders[whole] == nil {
				folders[folder][entry], folders[whole] = &info{name: entry, folder: true}, map[string]*info{}
			}
			folder = whole
		}
		return clash == nil
	})
	return folders, cmp.Or(clash, err)
}

// firstPart is a path up to its first slash. A key may have two in a row, and the second then starts the next name.
func firstPart(rest string) string {
	name := strings.TrimLeft(rest, "/")
	part, _, _ := strings.Cut(name, "/")
	return rest[:len(rest)-len(name)+len(part)]
}

// Expand gives the objects and folders that a pattern with * or ? names, as a shell would, or else the name itself.
func (f *FS) Expand(pattern string) (names []string, err error) {
	wild := strings.IndexAny(pattern, "*?")
	if wild < 0 {
		return []string{pattern}, nil
	} else if !strings.Contains(pattern[:wild], "/") {
		return nil, pathError("list", pattern, errors.New("a bucket's name cannot have a wildcard"))
	}
	wanted := partsOf(pattern)
	err = f.list(pattern[:wild], 0, func(name string, object minio.ObjectInfo) bool {
		parts := strings.Split(name, "/")
		if len(parts) < len(wanted) || isMarker(name, object) || len(parts) == len(wanted) && strings.HasSuffix(pattern, "/") {
			return true
		}
		if parts = parts[:len(wanted)]; slices.EqualFunc(wanted, parts, matches) {
			names = append(names, strings.Join(parts, "/"))
		}
		return true
	})
	if err == nil && names == nil {
		err = errors.New("no object matches")
	}
	if err != nil {
		return nil, pathError("list", pattern, err)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Matches reports whether a pattern names an object or a folder.
func Matches(pattern, name string) bool {
	return slices.EqualFunc(partsOf(pattern), strings.Split(name, "/"), matches)
}

func partsOf(pattern string) []string {
	literal := strings.NewReplacer(`\`, `\\`, `[`, `\[`)
	return strings.Split(literal.Replace(strings.TrimSuffix(pattern, "/")), "/")
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // what could be malformed is escaped
	return matched && strings.HasPrefix(name, ".") == strings.HasPrefix(pattern, ".")
}
