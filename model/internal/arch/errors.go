package arch

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
)

// FieldError is a [kernels.ErrInvalid] that names a field of a configuration or a request.
type FieldError struct {
	Field   string // as in JSON: "max_len", "history[1].time"; empty for the whole object
	Message string
}

// Fieldf returns a [*FieldError].
func Fieldf(field, format string, args ...any) error {
	return &FieldError{Field: field, Message: fmt.Sprintf(format, args...)}
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Message
	}
	return e.Field + ": " + e.Message
}

func (e *FieldError) Unwrap() error { return kernels.ErrInvalid }
