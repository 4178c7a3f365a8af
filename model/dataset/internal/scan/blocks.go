package scan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
)

// blockBytes is the text that a core takes at a time.
const blockBytes = 512 << 10

var spareBlocks = sync.Pool{New: func() any { return new([blockBytes]byte) }}

// block is a run of whole lines. The last of a file has no text, and an error or io.EOF.
type block struct {
	text         []byte
	hasCR        bool
	hasLoneCR    bool // that ends a line without an LF
	before, last int  // the lines before it, and up to its end
	err          error
	next         func() *block // reads it once, for whoever asks first
}

func (b *block) release() {
	if cap(b.text) == blockBytes {
		spareBlocks.Put((*[blockBytes]byte)(b.text[:blockBytes]))
	}
	b.text = nil
}

// blockReader cuts a stream into blocks. A line ends at LF, CRLF or CR.
type blockReader struct {
	text  io.Reader
	size  int
	carry []byte // what was read past the last block
	lines int
	err   error
}

func (r *blockReader) read() *block {
	text := r.carry
	for r.err == nil {
		if len(text) >= MaxLineBytes {
			return &block{err: fmt.Errorf("line %d is longer than the limit of %d MiB", r.lines+1, MaxLineBytes>>20)}
		}
		if text = r.extend(text); r.err != nil {
			break
		}
		// A CR at the end may be half of a CRLF.
		if end := afterLastLine(bytes.TrimSuffix(text, []byte("\r"))); end > 0 {
			return r.cut(text, likelyRowEnd(text[:end]))
		}
	}
	end := len(text)
	if !errors.Is(r.err, io.EOF) {
		end = afterLastLine(text)
	}
	if end == 0 {
		return &block{err: cutShort(r.err)}
	}
	return r.cut(text, end)
}

// extend returns a new buffer with the text and what follows it.
func (r *blockReader) extend(text []byte) []byte {
	var buffer []byte
	if size := min(max(r.size, 2*len(text)), MaxLineBytes); size == blockBytes {
		buffer = spareBlocks.Get().(*[blockBytes]byte)[:]
	} else {
		buffer = make([]byte, size)
	}
	filled := copy(buffer, text)
	for n := 0; filled < len(buffer) && r.err == nil; filled += n { // io.ReadFull would hide a gzip file that is cut short
		n, r.err = r.text.Read(buffer[filled:])
	}
	return buffer[:filled]
}

func (r *blockReader) cut(text []byte, end int) *block {
	b := &block{text: text[:end], before: r.lines, next: sync.OnceValue(r.read)}
	r.carry = append(r.carry[:0], text[end:]...)
	r.lines += bytes.Count(b.text, []byte("\n"))
	for rest, found := b.text, true; found; {
		if _, rest, found = bytes.Cut(rest, []byte("\r")); found {
			if b.hasCR = true; len(rest) == 0 || rest[0] != '\n' {
				b.hasLoneCR = true
				r.lines++
			}
		}
	}
	if afterLastLine(b.text) < end {
		r.lines++
	}
	b.last = r.lines
	return b
}

func afterLastLine(text []byte) int { return bytes.LastIndexAny(text, "\r\n") + 1 }

// likelyRowEnd steps back from a line break that seems to be inside quotes. A wrong guess only costs time, and
// going by the nearest quotes, not by their count, keeps one stray quote from spoiling every later guess.
func likelyRowEnd(text []byte) int {
	const reach = 8 << 10
	isEdge := func(b byte) bool { return strings.IndexByte(",;\t|\r\n", b) >= 0 }
	end, from := len(text), max(len(text)-reach, 1)
	for at := end; at > from; {
		found := bytes.LastIndexByte(text[from:at], '"')
		if found < 0 {
			return end
		}
		at = from + found
		switch before, after := text[at-1], text[at+1]; {
		case isEdge(after) && !isEdge(before) && before != '"':
			return end
		case isEdge(before) && !isEdge(after):
			end = afterLastLine(text[:at])
			at = end
		}
	}
	return len(text)
}

// Range is a run of a file's lines that can be read while others are.
type Range struct{ block *block }

// Ranges visits the whole text in order, in place of [Lines.Next].
func (l *Lines) Ranges(visit func(Range) error) error {
	for b := l.start.next(); !errors.Is(b.err, io.EOF); b = b.next() {
		if b.err != nil {
			return b.err
		}
		if err := visit(Range{b}); err != nil {
			return err
		}
	}
	return nil
}

// SetRangeBytes changes the usual size of a range. It comes before any reading.
func (l *Lines) SetRangeBytes(size int) { l.source.size = size }

// Before is the number of lines before the range.
func (r Range) Before() int { return r.block.before }

// IsLong reports whether the range has a line of unusual length.
func (r Range) IsLong() bool { return len(r.block.text) > 2*blockBytes }

// Lines reads the range's lines that come after a given one. It can go on past the range, to finish a row.
func (r Range) Lines(after int) *Lines {
	l := &Lines{block: r.block, rest: r.block.text, Number: r.block.before, last: r.block.last}
	for ; l.Number < min(after, l.last); l.Number++ {
		_, _ = l.scan() // the line is in memory
	}
	l.Number = max(l.Number, after)
	return l
}

// Release ends the use of the range. That of all earlier ones must have ended.
func (r Range) Release() { r.block.release() }
