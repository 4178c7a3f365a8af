// Package invalid makes the errors by which a model refuses its input.
package invalid

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/transducer/transducer/kernels"
)

type refusal struct{ error }

func (e refusal) Unwrap() []error { return []error{e.error, kernels.ErrInvalid} }

// Errorf returns a [kernels.ErrInvalid] with this text alone.
func Errorf(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// Listed quotes the first few words, for a message.
func Listed(words []string) string {
	const shown = 12
	text := strings.ReplaceAll(fmt.Sprintf("%.40q", words[:min(len(words), shown)]), `" "`, `", "`)
	if text = text[1 : len(text)-1]; len(words) > shown {
		text += fmt.Sprintf(" and %d more", len(words)-shown)
	}
	return cmp.Or(text, "none")
}
