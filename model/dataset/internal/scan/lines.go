package scan

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
)

// Lines reads text a line at a time, and can look ahead.
type Lines struct {
	scanner *bufio.Scanner
	ahead   [][]byte
	peeked  int  // bytes
	ended   bool // Peek has met the end
	Number  int  // of the line last returned, from 1
}

func newLines(text io.Reader) *Lines {
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, bufferBytes), MaxLineBytes)
	scanner.Split(lineSplitter())
	return &Lines{scanner: scanner}
}

// LinesOf reads lines that are in memory.
func LinesOf(lines ...[]byte) *Lines {
	return &Lines{scanner: bufio.NewScanner(bytes.NewReader(nil)), ahead: lines, ended: true}
}

// lineSplitter ends a line at LF, CRLF or CR. It looks at no byte twice, however long the line.
func lineSplitter() bufio.SplitFunc {
	const window = 256
	searched := 0
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		for searched < len(data) {
			part := data[searched:min(searched+window, len(data))]
			length := bytes.IndexByte(part, '\n')
			if length < 0 {
				length = len(part)
			}
			if cr := bytes.IndexByte(part[:length], '\r'); cr >= 0 {
				length = cr
			}
			if searched += length; length == len(part) {
				continue
			}
			end := searched
			if data[end] == '\r' && end+1 == len(data) && !atEOF {
				return 0, nil, nil
			}
			if searched = 0; bytes.HasPrefix(data[end:], []byte("\r\n")) {
				return end + 2, data[:end], nil
			}
			return end + 1, data[:end], nil
		}
		if !atEOF || len(data) == 0 {
			return 0, nil, nil
		}
		searched = 0
		return len(data), data, nil
	}
}

// Peek returns the coming lines: at least n, unless the text ends or they are very long.
func (l *Lines) Peek(n int) ([][]byte, error) {
	const lineOverhead = 24
	for len(l.ahead) < n && l.peeked < MaxLineBytes && !l.ended {
		if l.ended = !l.scanner.Scan(); !l.ended {
			l.ahead = append(l.ahead, bytes.Clone(l.scanner.Bytes()))
			l.peeked += lineOverhead + len(l.scanner.Bytes())
		}
	}
	return l.ahead, l.failure()
}

// Ended reports whether Peek has seen the last line.
func (l *Lines) Ended() bool { return l.ended }

// Next returns a line that is valid until the next call, or io.EOF.
func (l *Lines) Next() (line []byte, err error) {
	if len(l.ahead) > 0 {
		line, l.ahead = l.ahead[0], l.ahead[1:]
	} else if l.scanner.Scan() && l.scanner.Err() == nil {
		line = l.scanner.Bytes()
	} else if err := l.failure(); err != nil {
		return nil, err
	} else {
		return nil, io.EOF
	}
	l.Number++
	return line, nil
}

// Each visits the remaining lines, and adds the line's number to an error.
func (l *Lines) Each(ctx context.Context, visit func(line []byte) error) error {
	for {
		if l.Number%RowsBetweenChecks == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		line, err := l.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(line); err != nil {
			return fmt.Errorf("line %d: %w", l.Number, err)
		}
	}
}

func (l *Lines) failure() error {
	err := l.scanner.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d MiB", l.Number+len(l.ahead)+1, MaxLineBytes>>20)
	}
	return cutShort(err)
}
