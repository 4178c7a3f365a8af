package dataset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/transducer/transducer/model/dataset/internal/scan"
)

func (g *gatherer) check(r *row) error {
	if err := checkID(r.user); err != nil {
		return fmt.Errorf("the user %w", err)
	}
	if err := checkID(r.item); err != nil {
		return fmt.Errorf("the item %w", err)
	}
	if len(r.action) > 0 {
		if err := checkID(r.action); err != nil {
			return fmt.Errorf("the action %w", err)
		}
	} else if g.needsAction {
		return errors.New("the action is empty; every event needs one")
	}
	if len(r.label) > 0 {
		if err := checkText(r.label); err != nil {
			return fmt.Errorf("the label %w", err)
		}
	}
	for _, text := range r.cells {
		if err := checkText(text); err != nil {
			return fmt.Errorf("the cell %w", err)
		}
	}
	return nil
}

func checkID(id []byte) error {
	switch {
	case len(id) <= scan.MaxTextBytes && isPlain(id):
		return nil
	case bytes.ContainsAny(id, "\n\x00"):
		return fmt.Errorf("%s holds a line break or a zero byte; is a closing quote missing?", scan.Excerpt(id))
	}
	return checkText(id)
}

// isPlain finds ASCII without control characters, eight bytes at a time: taking a space from each borrows only below one.
func isPlain(text []byte) bool {
	const spaces, topBits = 0x2020202020202020, 0x8080808080808080
	var seen uint64
	see := func(word uint64) { seen |= word | (word - spaces) }
	switch n := len(text); {
	case n >= 8:
		for i := 0; i < n-8; i += 8 {
			see(binary.LittleEndian.Uint64(text[i:]))
		}
		see(binary.LittleEndian.Uint64(text[n-8:]))
	case n >= 4:
		see(uint64(binary.LittleEndian.Uint32(text))<<32 | uint64(binary.LittleEndian.Uint32(text[n-4:])))
	default:
		for _, b := range text {
			see(spaces&^0xff | uint64(b))
		}
	}
	return seen&topBits == 0
}

func checkText(text []byte) error {
	if len(text) > scan.MaxTextBytes {
		return fmt.Errorf("%s has %d bytes; the limit is %d", scan.Excerpt(text), len(text), scan.MaxTextBytes)
	}
	if !utf8.Valid(text) {
		return fmt.Errorf("%s is not UTF-8; save the file as UTF-8", scan.Excerpt(text))
	}
	return nil
}
