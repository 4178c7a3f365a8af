package weights

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
)

// withSource passes size bytes of r to read. If r itself fails, that is the
// error, and not the damage that a parser would take the missing bytes for.
func withSource[T any](r io.ReaderAt, size int64, read func(*io.SectionReader) (*T, error)) (*T, error) {
	if size < 0 {
		return nil, fmt.Errorf("a file cannot have %d bytes", size)
	}
	watched := &watchedReader{reader: r}
	result, err := read(io.NewSectionReader(watched, 0, size))
	if err == nil {
		return result, nil
	}
	if failure := watched.failure.Load(); failure != nil {
		return nil, *failure
	}
	return nil, err
}

// watchedReader keeps its reader's first failure.
type watchedReader struct {
	reader  io.ReaderAt
	failure atomic.Pointer[error]
}

func (w *watchedReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.reader.ReadAt(p, offset)
	if n == len(p) { // the last bytes may come with io.EOF
		return n, nil
	}
	if err != nil && !errors.Is(err, io.EOF) {
		w.failure.CompareAndSwap(nil, &err)
	}
	return n, err
}
