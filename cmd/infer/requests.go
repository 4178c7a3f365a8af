package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/transducer/transducer/model"
)

const (
	maxRequestBytes = 16 << 20
	maxBatch        = 1024
)

var errLongRequest = &model.FieldError{Message: fmt.Sprintf("the line is longer than the limit of %d MiB", maxRequestBytes>>20)}

type requestLine struct {
	number  int // from 1
	request model.Request
	err     error
}

// requestStream parses lines while the model works on earlier ones.
type requestStream struct {
	lines chan requestLine
	err   error // why reading stopped; valid once lines is closed
}

func streamRequests(ctx context.Context, input io.Reader) *requestStream {
	stream := &requestStream{lines: make(chan requestLine, maxBatch)}
	go func() {
		defer close(stream.lines)
		stream.err = stream.parse(ctx, bufio.NewReaderSize(asText(input), 64<<10))
	}()
	return stream
}

func (s *requestStream) parse(ctx context.Context, input *bufio.Reader) error {
	for number := 1; ; number++ {
		text, tooLong, err := readLine(input)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		// Files that were joined have a byte-order mark in the middle.
		if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); len(text) > 0 || tooLong {
			line := requestLine{number: number, err: errLongRequest}
			if !tooLong {
				line.request, line.err = model.ParseRequest(text)
			}
			select {
			case s.lines <- line:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err != nil {
			return nil
		}
	}
}

// readLine passes over a line that is too long without keeping it.
func readLine(input *bufio.Reader) (text []byte, tooLong bool, err error) {
	for {
		part, err := input.ReadSlice('\n')
		if tooLong = tooLong || len(text)+len(part) > maxRequestBytes; !tooLong {
			text = append(text, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, tooLong, err
		}
	}
}

// nextBatch waits for one line and adds only those that are ready, so a program
// that awaits each reply is never stalled. The batch is empty at the end.
func (s *requestStream) nextBatch(ctx context.Context) ([]requestLine, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case first, open := <-s.lines:
		if !open {
			return nil, s.err
		}
		batch := []requestLine{first}
		for len(batch) < maxBatch && len(s.lines) > 0 {
			batch = append(batch, <-s.lines)
		}
		return batch, nil
	}
}
