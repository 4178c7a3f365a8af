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

var (
	errLongRequest   = &model.FieldError{Message: fmt.Sprintf("the line is longer than the limit of %d MiB", maxRequestBytes>>20)}
	errSpreadRequest = &model.FieldError{Message: "requests are JSON Lines: one whole object on each line, as jq -c writes them"}
)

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
		text, err := readLine(input)
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !tooLong && !errors.Is(err, io.EOF) {
			return err
		}
		// Files that were joined have a byte-order mark in the middle.
		if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); len(text) > 0 || tooLong {
			line := requestLine{number: number}
			switch {
			case tooLong:
				line.err = errLongRequest
			case text[0] == '[' || string(text) == "{":
				line.err = errSpreadRequest
			default:
				line.request, line.err = model.ParseRequest(text)
			}
			select {
			case s.lines <- line:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		for errors.Is(err, bufio.ErrBufferFull) && ctx.Err() == nil {
			_, err = input.ReadSlice('\n')
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// readLine stops at the limit with bufio.ErrBufferFull, leaving the rest of the line unread.
func readLine(input *bufio.Reader) (text []byte, err error) {
	for {
		part, err := input.ReadSlice('\n')
		text = append(text, part...)
		if !errors.Is(err, bufio.ErrBufferFull) || len(text) >= maxRequestBytes {
			return text, err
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
