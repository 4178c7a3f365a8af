package scan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
)

// Lines reads text a line at a time, and can look ahead.
type Lines struct {
	source *blockReader
	start  *block // an empty one before the first, until a line is taken
	block  *block
	rest   []byte // of the block
	last   int    // the last line of its range

	ahead  [][]byte
	peeked int   // bytes
	end    error // that Peek has met
	Number int   // of the line last returned, from 1
}

func newLines(text io.Reader) *Lines {
	source := &blockReader{text: text, size: blockBytes}
	start := &block{next: sync.OnceValue(source.read)}
	return &Lines{source: source, start: start, block: start, last: math.MaxInt}
}

// LinesOf reads lines that are in memory.
func LinesOf(lines ...[]byte) *Lines { return &Lines{ahead: lines, end: io.EOF, last: math.MaxInt} }

func (l *Lines) scan() ([]byte, error) {
	if l.end != nil {
		return nil, l.end
	}
	if len(l.rest) == 0 {
		if l.block = l.block.next(); l.block.err != nil {
			l.end = l.block.err
			return nil, l.end
		}
		l.rest = l.block.text
	}
	var length int
	if l.block.hasCR {
		length = lineLength(l.rest)
	} else if length = bytes.IndexByte(l.rest, '\n'); length < 0 {
		length = len(l.rest)
	}
	line, next := l.rest[:length], min(length+1, len(l.rest))
	if next < len(l.rest) && l.rest[length] == '\r' && l.rest[next] == '\n' {
		next++
	}
	l.rest = l.rest[next:]
	return line, nil
}

// lineLength searches a little at a time, since the text may have only one of LF and CR.
func lineLength(text []byte) int {
	const window = 256
	for searched := 0; searched < len(text); searched += window {
		part := text[searched:min(searched+window, len(text))]
		length := bytes.IndexByte(part, '\n')
		if length < 0 {
			length = len(part)
		}
		if cr := bytes.IndexByte(part[:length], '\r'); cr >= 0 {
			length = cr
		}
		if length < len(part) {
			return searched + length
		}
	}
	return len(text)
}

// Peek returns the coming lines: at least n, unless the text ends or they are very long.
func (l *Lines) Peek(n int) ([][]byte, error) {
	const lineOverhead = 24
	if len(l.ahead) == 0 {
		l.peeked = 0
	}
	for len(l.ahead) < n && l.peeked < MaxLineBytes && l.end == nil {
		if line, err := l.scan(); err == nil {
			l.ahead = append(l.ahead, bytes.Clone(line))
			l.peeked += lineOverhead + len(line)
		}
	}
	if errors.Is(l.end, io.EOF) {
		return l.ahead, nil
	}
	return l.ahead, l.end
}

// Ended reports whether Peek has seen the last line.
func (l *Lines) Ended() bool { return l.end != nil }

// InRange reports whether a row that starts on the next line is this reader's.
func (l *Lines) InRange() bool { return l.Number < l.last }

// Next returns a line that is valid until the next call, or io.EOF.
func (l *Lines) Next() (line []byte, err error) {
	if l.start = nil; len(l.ahead) > 0 {
		line, l.ahead = l.ahead[0], l.ahead[1:]
	} else if line, err = l.scan(); err != nil {
		return nil, err
	}
	l.Number++
	return line, nil
}

// Rest returns the text of the range from the next line on, if all of its lines end with LF. It may be empty at any time.
func (l *Lines) Rest() []byte {
	if len(l.ahead) > 0 || l.block == nil || l.block.hasLoneCR || !l.InRange() {
		return nil
	}
	return l.rest
}

// Skip takes some whole lines of [Lines.Rest], with so many bytes.
func (l *Lines) Skip(lines, bytes int) { l.Number, l.rest = l.Number+lines, l.rest[bytes:] }

// Each visits the remaining lines of the range, and adds the line's number to an error.
func (l *Lines) Each(ctx context.Context, visit func(line []byte) error) error {
	for l.InRange() {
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
	return nil
}
