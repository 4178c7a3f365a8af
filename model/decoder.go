package model

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

const (
	maxDepth  = 300  // each level takes stack
	shortList = 1024 // the longest list that is decoded in one pass
	textBlock = 2048 // bytes of ids that share an allocation
)

var (
	errTooDeep  = errors.New("too deep")
	errMoreText = errors.New("more text")
)

// decoder reads JSON value by value. It builds no tree, which would take hundreds of times the memory of the text.
type decoder struct {
	jx.Decoder
	input   []byte   // what is being decoded, until a history has been read
	room    *[]Event // if set, the caller's memory for a history
	admit   func(field string, length int) error
	ignored map[string]bool
	texts   strings.Builder
	events  [shortList]Event
	ids     [shortList]string
}

var decoders = sync.Pool{New: func() any { return &decoder{ignored: map[string]bool{}} }}

func newDecoder(data []byte, admit func(field string, length int) error) (*decoder, error) {
	if !utf8.Valid(data) {
		return nil, fieldf("", "the request is not UTF-8")
	}
	d := decoders.Get().(*decoder)
	d.ResetBytes(data)
	d.input, d.admit = data, admit
	return d, nil
}

func (d *decoder) release() {
	d.ResetBytes(nil)
	if d.input, d.room, d.admit = nil, nil, nil; d.texts.Cap() > textBlock {
		d.texts.Reset()
	}
	clear(d.ignored)
	decoders.Put(d)
}

// document reads the one object that the text must be.
func (d *decoder) document(decode func(name []byte) error) (err error) {
	if d.Next() == jx.Object {
		err = d.object("", decode)
	} else if err = d.wrongKind("", "an object"); d.Next() == jx.Array && errors.Is(d.skip(0), errTooDeep) {
		err = errTooDeep
	}
	if err == nil && (d.Next() != jx.Invalid || d.Skip() != io.EOF) { // a wrapped EOF is a value cut short
		return errMoreText
	}
	return err
}

// malformed words an error of document. The standard library describes bad syntax best.
func malformed(data []byte, err error) error {
	switch {
	case errors.Is(err, errTooDeep):
		return fieldf("", "the request is nested more than %d deep", maxDepth)
	case errors.Is(err, errMoreText):
		return fieldf("", "more text follows the request, and there can be only one a line")
	case json.Valid(data):
		return err
	}
	return fieldf("", "the request is not valid JSON: %v", json.Unmarshal(data, new(struct{})))
}

// object decodes the fields that are not null, until one fails.
func (d *decoder) object(field string, decode func(name []byte) error) error {
	if d.Next() != jx.Object {
		return d.wrongKind(field, "an object")
	}
	fields, err := d.ObjIter()
	for err == nil && fields.Next() {
		if d.Next() == jx.Null {
			err = d.Null()
		} else {
			err = decode(fields.Key())
		}
	}
	if err != nil {
		return err
	}
	return fields.Err()
}

// decodeList allocates a list once, at its length. One that outgrows the scratch space is counted first.
func decodeList[E any](d *decoder, field string, scratch []E, decode func(index int) (E, error)) ([]E, error) {
	if d.Next() != jx.Array {
		return nil, d.wrongKind(field, "a list")
	}
	used, start := 0, d.Decoder
	defer func() { clear(scratch[:used]) }()
	length, err := d.array(func(index int) (err error) {
		if index >= len(scratch) {
			return d.skip(2)
		}
		used++
		scratch[index], err = decode(index)
		return err
	})
	if err == nil && d.admit != nil {
		err = d.admit(field, length)
	}
	if err != nil {
		return nil, err
	}
	if length > maxListLen {
		return nil, fieldf(field, "it has %d entries, and the limit is %d", length, maxListLen)
	}
	list := make([]E, length)
	if copy(list, scratch) == length {
		return list, nil
	}
	d.Decoder = start
	_, err = d.array(func(index int) (err error) {
		list[index], err = decode(index)
		return err
	})
	return list, err
}

// array decodes the elements until one fails, and counts them.
func (d *decoder) array(decode func(index int) error) (length int, err error) {
	elements, err := d.ArrIter()
	for ; err == nil && elements.Next(); length++ {
		err = decode(length)
	}
	if err != nil {
		return 0, err
	}
	return length, elements.Err()
}

// skip checks a value that lies so deep, and keeps nothing of it.
func (d *decoder) skip(depth int) error {
	switch kind := d.Next(); {
	case depth > maxDepth:
		return errTooDeep
	case kind == jx.Object:
		return d.object("", func([]byte) error { return d.skip(depth + 1) })
	case kind == jx.Array:
		_, err := d.array(func(int) error { return d.skip(depth + 1) })
		return err
	}
	return d.Skip()
}

func (d *decoder) atText() bool {
	kind := d.Next()
	return kind == jx.String || kind == jx.Number
}

// text returns a string's content, or another value as it is written. It may be a part of the input.
func (d *decoder) text() ([]byte, error) {
	if d.Next() == jx.String {
		return d.StrBytes()
	}
	return d.Raw()
}

// keep copies a text. An allocation for each id would cost more than a GPU takes over the request.
func (d *decoder) keep(text []byte) string {
	if d.texts.Cap()-d.texts.Len() < len(text) {
		d.texts.Reset()
		d.texts.Grow(max(len(text), textBlock))
	}
	start := d.texts.Len()
	d.texts.Write(text)
	return d.texts.String()[start:]
}

var kindNames = map[jx.Type]string{
	jx.Null: "null", jx.Bool: "a boolean", jx.Number: "a number", jx.String: "a string", jx.Array: "a list", jx.Object: "an object",
}

func (d *decoder) wrongKind(field, wanted string) error {
	return fieldf(field, "expected %s, found %s", wanted, kindNames[d.Next()])
}
