package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
)

// A reader that goes forward gets ranges that double between these sizes, so it makes few requests, and one that jumps wastes little.
const (
	firstRange   = 256 << 10
	largestRange = 64 << 20
	// maxStreams is how many readers of one object can go forward by turns, such as Parquet's columns on all cores.
	maxStreams = 128
)

var errChanged = errors.New("the object was replaced or deleted while it was being read; try again")

// object is one version of an object, open for reading. After one failure every read fails, and so does Close.
type object struct {
	ctx    context.Context
	fail   context.CancelCauseFunc
	client *client
	name   string
	info   *info

	sequence sequence

	mutex sync.Mutex
	idle  []*stream // the longest unused first
}

// stream is a download that goes on where a read ended.
type stream struct {
	body        io.ReadCloser // nil between ranges
	offset, end int64
	span        int64
}

func (s *stream) close() {
	if s.body != nil {
		_ = s.body.Close()
		s.body = nil
	}
}

// Open returns a file that is also an [io.ReaderAt].
func (f *FS) Open(name string) (fs.File, error) {
	found, err := f.stat(name)
	if err == nil && found.folder {
		err = errors.New("this is a folder, not an object")
	}
	if err != nil {
		return nil, pathError("open", name, err)
	}
	o := &object{name: name, info: found}
	o.client, _ = f.client() // it has answered
	o.ctx, o.fail = context.WithCancelCause(f.ctx)
	return o, nil
}

func (o *object) Stat() (fs.FileInfo, error) { return o.info, nil }

func (o *object) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, pathError("read", o.name, fs.ErrInvalid)
	}
	if left := max(o.info.size-offset, 0); int64(len(p)) > left {
		p, err = p[:left], io.EOF
	}
	s := o.takeStream(offset)
	defer o.keepStream(s)
	if err := o.readFull(s, p); err != nil {
		return 0, err
	}
	return len(p), err
}

func (o *object) readFull(s *stream, p []byte) error {
	if err := o.fill(s, p); err != nil {
		o.fail(err)
		return pathError("read", o.name, context.Cause(o.ctx))
	}
	return nil
}

// fill resumes a download that breaks off.
func (o *object) fill(s *stream, p []byte) error {
	for failures := 0; len(p) > 0 && o.ctx.Err() == nil; {
		if s.body == nil {
			if err := o.request(s, int64(len(p))); err != nil {
				return err
			}
		}
		n, err := s.body.Read(p[:min(int64(len(p)), s.end-s.offset)])
		if p, s.offset = p[n:], s.offset+int64(n); n > 0 {
			failures = 0
		}
		if s.offset == s.end {
			s.close()
		} else if err != nil {
			if failures++; failures == attempts {
				return fmt.Errorf("the connection was lost %d times at byte %d of %d: %v", failures, s.offset, o.info.size, err) //nolint:errorlint // it must not pass for the file's end
			}
			s.close()
			select {
			case <-time.After(time.Duration(failures-1) * minio.DefaultRetryUnit):
			case <-o.ctx.Done():
			}
		}
	}
	return o.ctx.Err()
}

// request starts the stream's next range, of at least so many bytes.
func (o *object) request(s *stream, least int64) error {
	s.span = max(min(2*s.span, largestRange), firstRange, least)
	s.end = min(s.offset+s.span, o.info.size)
	var options minio.GetObjectOptions
	if err := cmp.Or(options.SetMatchETag(o.info.etag), options.SetRange(s.offset, s.end-1)); err != nil {
		return err
	}
	bucket, key, _ := strings.Cut(o.name, "/")
	body, got, header, err := o.client.GetObject(o.ctx, bucket, key, options)
	switch status := minio.ToErrorResponse(err).StatusCode; {
	case status == http.StatusPreconditionFailed || status == http.StatusNotFound || status == http.StatusRequestedRangeNotSatisfiable:
		return errChanged
	case err != nil:
		return errors.New(o.client.explain(err).Error()) // which may be an io.EOF, and must not pass for the file's
	}
	// A store or a proxy may ignore the condition, or the range.
	switch s.body = body; {
	case got.ETag != o.info.etag:
		return errChanged
	case s.offset > 0 && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", s.offset)):
		return errors.New("the store does not send the range that is asked for")
	}
	return nil
}

func (o *object) takeStream(offset int64) *stream {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	i := slices.IndexFunc(o.idle, func(s *stream) bool { return s.offset == offset })
	if i < 0 {
		return &stream{offset: offset}
	}
	s := o.idle[i]
	o.idle = slices.Delete(o.idle, i, i+1)
	return s
}

func (o *object) keepStream(s *stream) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.idle = append(o.idle, s); len(o.idle) > maxStreams {
		o.idle[0].close()
		o.idle = slices.Delete(o.idle, 0, 1)
	}
}

// Close also ends the reads in progress.
func (o *object) Close() error {
	o.fail(fs.ErrClosed)
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for _, s := range o.idle {
		s.close()
	}
	if failure := context.Cause(o.ctx); !errors.Is(failure, fs.ErrClosed) {
		return pathError("read", o.name, failure)
	}
	return nil
}
