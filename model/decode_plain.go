package model

import (
	"bytes"
	"slices"
	"time"
)

const mostDigits = 11 // of a plausible time

// history reads the list that follows a key. A server spends more time on histories than on anything else,
// so one that is spelt as programs spell it is scanned directly. Any other, and every error, is left to decodeList.
func (d *decoder) history(key []byte) ([]Event, error) {
	at, input := cap(d.input)-cap(key), d.input
	d.input = nil // only once, since the decoder may leave it below
	if at < 0 || at >= len(input) || &input[at] != &key[0] {
		return decodeList(d, "history", d.events[:], d.event)
	}
	s := plainScanner{text: input, at: at + len(key)}
	room := d.room
	if room == nil {
		room = new(d.events[:0])
		defer func() { clear(*room) }()
	}
	if !s.events(d, room) {
		return decodeList(d, "history", d.events[:], d.event)
	}
	if d.admit != nil {
		if err := d.admit("history", len(*room)); err != nil {
			return nil, err
		}
	}
	// A decoder cannot be moved, so it is given the rest as if that followed the start of an object.
	d.ResetBytes(append([]byte("{"), input[s.at:]...))
	_, err := d.ObjIter()
	if d.room == nil {
		return slices.Clone(*room), err
	}
	return slices.Clip(*room), err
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

// events starts at the key's closing quote, and fills a list with at most shortList.
func (s *plainScanner) events(d *decoder, list *[]Event) (plain bool) {
	if !s.take('"') || !s.take(':') || !s.take('[') {
		return false
	}
	events := (*list)[:0]
	for plain = true; plain && len(events) < shortList; {
		events = append(events, Event{})
		event := &events[len(events)-1]
		if plain = s.compactEvent(d, event) || s.event(d, event); plain && !s.take(',') {
			*list = events
			return s.take(']')
		}
	}
	*list = events
	return false
}

// compactEvent takes the commonest spelling of all, an item and its seconds with no spaces, or else takes nothing.
func (s *plainScanner) compactEvent(d *decoder, event *Event) bool {
	const head, middle = `{"item":"`, `","time":`
	rest := s.text[s.at:]
	if len(rest) < len(head) || string(rest[:len(head)]) != head {
		return false
	}
	end := len(head)
	for end < len(rest) && rest[end] > '"' && rest[end] != '\\' {
		end++
	}
	if tail := rest[end:]; end == len(head) || len(tail) <= len(middle)+mostDigits || string(tail[:len(middle)]) != middle {
		return false
	}
	number := (*[mostDigits + 1]byte)(rest[end+len(middle):])
	digits, seconds := 0, int64(0)
	for ; digits < mostDigits && number[digits]-'0' <= 9; digits++ {
		seconds = 10*seconds + int64(number[digits]-'0')
	}
	if digits == 0 || number[0] == '0' || number[digits] != '}' {
		return false
	}
	event.Item, event.Time = d.keep(rest[len(head):end]), time.Unix(seconds, 0)
	s.at += end + len(middle) + digits + 1
	return true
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
