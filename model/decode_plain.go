package model

import (
	"bytes"
	"time"
)

// history reads the list that follows a key. A server spends more time on histories than on anything else,
// so one that is spelt as programs spell it is scanned directly. Any other, and every error, is left to decodeList.
func (d *decoder) history(key []byte) ([]Event, error) {
	at, input := cap(d.input)-cap(key), d.input
	d.input = nil // only once, since the decoder may leave it below
	if at < 0 || at >= len(input) || &input[at] != &key[0] {
		return decodeList(d, "history", d.events[:], d.event)
	}
	s := plainScanner{text: input, at: at + len(key)}
	length, plain := s.events(d)
	defer clear(d.events[:min(length+1, len(d.events))])
	if !plain {
		return decodeList(d, "history", d.events[:], d.event)
	}
	if d.admit != nil {
		if err := d.admit("history", length); err != nil {
			return nil, err
		}
	}
	// A decoder cannot be moved, so it is given the rest as if that followed the start of an object.
	d.ResetBytes(append([]byte("{"), input[s.at:]...))
	_, err := d.ObjIter()
	return append(make([]Event, 0, length), d.events[:length]...), err
}

// plainScanner reads strings without escapes and whole numbers, and gives up at anything else.
type plainScanner struct {
	text []byte
	at   int
}

// peek skips space, and returns 0 at the end.
func (s *plainScanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *plainScanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// key takes a name with its quotes.
func (s *plainScanner) key(quoted string) bool {
	end := s.at + len(quoted)
	if end > len(s.text) || string(s.text[s.at:end]) != quoted {
		return false
	}
	s.at = end
	return true
}

// value returns a string's content or a number's digits, and for a number also its value, which wraps if it is long.
func (s *plainScanner) value() (text []byte, number int64, quoted, plain bool) {
	if s.take('"') {
		rest := s.text[s.at:]
		for i, c := range rest {
			if c == '"' {
				s.at += i + 1
				return rest[:i], 0, true, true
			} else if c < ' ' || c == '\\' {
				break
			}
		}
		return nil, 0, false, false
	}
	rest, digits := s.text[s.at:], 0
	for ; digits < len(rest) && rest[digits]-'0' <= 9; digits++ {
		number = 10*number + int64(rest[digits]-'0')
	}
	s.at += digits
	return rest[:digits], number, false, digits == 1 || digits > 1 && rest[0] != '0'
}

// events starts at the key's closing quote, and fills the decoder's scratch space.
func (s *plainScanner) events(d *decoder) (length int, plain bool) {
	if !s.take('"') || !s.take(':') || !s.take('[') {
		return 0, false
	}
	for ; length < len(d.events) && s.event(d, &d.events[length]); length++ {
		if !s.take(',') {
			return length + 1, s.take(']')
		}
	}
	return length, false
}

func (s *plainScanner) event(d *decoder, event *Event) bool {
	if !s.take('{') {
		text, _, _, plain := s.value()
		event.Item = d.keep(text)
		return plain
	}
	for more := true; more; more = s.take(',') {
		var field *string
		switch s.peek(); {
		case s.key(`"item"`):
			field = &event.Item
		case s.key(`"action"`):
			field = &event.Action
		case !s.key(`"time"`):
			return false
		}
		if !s.take(':') {
			return false
		}
		const mostDigits = 11 // of a plausible time
		switch text, seconds, quoted, plain := s.value(); {
		case !plain:
			return false
		case field != nil:
			*field = d.keep(text)
		case !quoted && len(text) <= mostDigits:
			event.Time = time.Unix(seconds, 0)
		case !quoted || !bytes.ContainsRune(text, 'T'):
			return false
		default:
			var err error
			if event.Time, err = parseTime(string(text), place{}); err != nil {
				return false
			}
		}
	}
	return event.Item != "" && s.take('}')
}
