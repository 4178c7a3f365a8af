package core

import (
	"errors"
	"fmt"

	"github.com/transducer/transducer/kernels"
)

// invalid makes an error a [kernels.ErrInvalid] and leaves its text alone.
type invalid struct{ error }

func (e invalid) Unwrap() []error { return []error{e.error, kernels.ErrInvalid} }

// Invalidf returns a [kernels.ErrInvalid] with this text alone.
func Invalidf(format string, args ...any) error { return invalid{fmt.Errorf(format, args...)} }

var (
	// ErrClosed is the error of a model or trainer that has been closed.
	ErrClosed = errors.New("the model is closed")
	// ErrOverloaded is the error of a call that finds the queue full.
	ErrOverloaded = errors.New("the model is overloaded: too many calls are waiting")
)
