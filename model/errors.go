package model

import (
	"errors"
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model/internal/engine"
)

// Errors to test for with errors.Is.
var (
	ErrInvalid    = kernels.ErrInvalid   // the input was refused
	ErrOverloaded = engine.ErrOverloaded // Options.MaxQueue calls are in progress
	ErrClosed     = engine.ErrClosed
)

// errNotFinite is for the rare request that overflows a model which passed its check on loading.
var errNotFinite = errors.New("the model's scores for this request are not finite: its training has probably diverged")

// FieldError is an [ErrInvalid] that names a field of a request or a configuration.
type FieldError struct {
	Field   string // as in JSON: "max_len", "history[1].time"; empty for the whole object
	Message string
}

func fieldf(field, format string, args ...any) error {
	return &FieldError{Field: field, Message: fmt.Sprintf(format, args...)}
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Message
	}
	return e.Field + ": " + e.Message
}

func (e *FieldError) Unwrap() error { return ErrInvalid }
