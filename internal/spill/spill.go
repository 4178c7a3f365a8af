// Package spill holds large arrays outside Go's heap: in memory up to a limit, and then in temporary files.
//
// A file is written by system calls and read through a mapping. So a full disk is an error and not a signal, readers see
// ordinary slices, and the system drops their pages when it needs the memory.
package spill

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"unsafe"

	"github.com/edsrzf/mmap-go"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/wholefile"
)

// Space gives out arrays, which end when it is closed. The collector does not look at them, so they must not point
// into the heap. It is safe for concurrent use. The zero Space has only files, and a nil one is the heap itself.
type Space struct {
	Memory   int  // the bytes that it may still take before it turns to files
	Writable bool // whether arrays in files may be changed in place once they have been put

	mutex    sync.Mutex
	segments []segment
	taken    int // of the last segment
	total    int // of all
}

type segment struct {
	bytes mmap.MMap
	file  *os.File // nil in memory
}

// Segments double, so that a small space is cheap and a large one has few files.
const (
	leastSegment = 1 << 20
	mostSegment  = 1 << 30
	alignment    = 64
)

// Array is filled in pieces, which several goroutines may put at once.
type Array[T any] struct {
	Values []T // to be read only where they have been put
	file   *os.File
	offset int
}

// Make returns an array of so many values.
func Make[T any](s *Space, length int) (Array[T], error) {
	if length == 0 {
		return Array[T]{}, nil
	} else if s == nil {
		return Array[T]{Values: OnHeap[T](length)}, nil
	}
	size := length * int(unsafe.Sizeof(*new(T)))
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.segments) == 0 || s.taken+size > len(s.last().bytes) {
		if err := s.grow(size); err != nil {
			return Array[T]{}, err
		}
	}
	offset := s.taken
	s.taken += number.CeilDiv(size, alignment) * alignment
	return Array[T]{unsafe.Slice((*T)(unsafe.Pointer(&s.last().bytes[offset])), length), s.last().file, offset}, nil
}

// OnHeap is make for an array that may be large.
func OnHeap[T any](length int) []T {
	values := make([]T, length)
	wantHugePages(number.View[byte](values))
	return values
}

// Reserve makes room in one piece for so many bytes.
func (s *Space) Reserve(size int) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.grow(size)
}

// Cede takes from the space's memory what something else has come to need.
func (s *Space) Cede(bytes int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.Memory = max(s.Memory-bytes, 0)
}

// RoomFor adds the gaps between some arrays to their bytes.
func RoomFor(arrays, size int) int { return size + arrays*alignment }

func (s *Space) last() *segment { return &s.segments[len(s.segments)-1] }

func (s *Space) grow(least int) error {
	size := max(min(max(s.total, leastSegment), mostSegment), least)
	if least <= s.Memory {
		size = max(min(size, s.Memory/4+leastSegment, s.Memory), least) // some is left to be ceded
		bytes, err := mmap.MapRegion(nil, size, mmap.COPY, mmap.ANON, 0)
		if err != nil {
			return fmt.Errorf("taking %d bytes of memory: %w", size, err)
		}
		wantHugePages(bytes)
		s.Memory -= size
		s.add(segment{bytes: bytes})
		return nil
	}
	s.Memory = 0
	file, err := wholefile.OpenScratch()
	if err == nil {
		err = s.addEmpty(file, size)
	}
	return noRoom(err)
}

// addEmpty takes over a new file.
func (s *Space) addEmpty(file *os.File, size int) error {
	if err := file.Truncate(int64(size)); err != nil {
		_ = file.Close()
		return err
	}
	return s.addFile(file)
}

// addFile takes over a file.
func (s *Space) addFile(file *os.File) error {
	access := mmap.RDONLY
	if s.Writable {
		access = mmap.RDWR
	}
	bytes, err := mmap.Map(file, access, 0)
	if err != nil {
		_ = file.Close()
		return err
	}
	s.add(segment{bytes, file})
	return nil
}

func (s *Space) add(next segment) {
	s.segments, s.taken, s.total = append(s.segments, next), 0, s.total+len(next.bytes)
}

func noRoom(err error) error {
	if err == nil {
		return nil
	} else if onPath, ok := errors.AsType[*fs.PathError](err); ok { // the file has no name by now
		err = onPath.Err
	}
	return fmt.Errorf("the events that do not fit in Options.Memory cannot be kept in the temporary folder %s: %w; make room there, or name another with TMPDIR", os.TempDir(), err)
}

// Buffer returns room in which to make the values from one index up to another, for [Array.Put]. In memory that is their place, and otherwise spare.
func (a Array[T]) Buffer(from, to int, spare *[]T) []T {
	if a.file == nil {
		return a.Values[from:to:to]
	}
	*spare = number.Resized(*spare, to-from)
	return *spare
}

// Put sets the values from an index on.
func (a Array[T]) Put(from int, values []T) error {
	switch {
	case len(values) == 0:
	case a.file != nil:
		_, err := a.file.WriteAt(number.View[byte](values), int64(a.offset+from*int(unsafe.Sizeof(values[0]))))
		return noRoom(err)
	case &a.Values[from] != &values[0]:
		copy(a.Values[from:], values)
	}
	return nil
}

// Keep returns a copy of some values, or nil if there are none.
func Keep[T any](s *Space, values []T) ([]T, error) {
	a, err := Make[T](s, len(values))
	if err == nil {
		err = a.Put(0, values)
	}
	return a.Values, err
}

// HasFiles reports whether the space has run out of memory.
func (s *Space) HasFiles() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.segments) > 0 && s.last().file != nil
}

// Close frees the memory and removes the files. It can be repeated.
func (s *Space) Close() {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, held := range s.segments {
		if _ = held.bytes.Unmap(); held.file != nil {
			_ = held.file.Close() // nothing in it is wanted
		}
	}
	s.segments = nil
}
