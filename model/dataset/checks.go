package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/transducer/transducer/model/dataset/internal/scan"
)

func (b *builder) check(r *row) error {
	if err := checkID(r.user); err != nil {
		return fmt.Errorf("the user %w", err)
	}
	if err := checkID(r.item); err != nil {
		return fmt.Errorf("the item %w", err)
	}
	if b.acted && !b.guessing && !b.exported && len(r.action) == 0 {
		return errors.New("the action is empty; every event needs one")
	}
	if err := checkID(r.action); err != nil {
		return fmt.Errorf("the action %w", err)
	}
	if err := checkText(r.label); err != nil {
		return fmt.Errorf("the label %w", err)
	}
	for _, text := range r.cells {
		if err := checkText(text); err != nil {
			return fmt.Errorf("the cell %w", err)
		}
	}
	return nil
}

func checkID(id []byte) error {
	plain := len(id) <= scan.MaxTextBytes
	for i := 0; plain && i < len(id); i++ {
		plain = ' ' <= id[i] && id[i] < utf8.RuneSelf
	}
	switch {
	case plain:
		return nil
	case bytes.ContainsAny(id, "\n\x00"):
		return fmt.Errorf("%s holds a line break or a zero byte; is a closing quote missing?", scan.Excerpt(id))
	}
	return checkText(id)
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
