package bridge

import (
	"time"

	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/modelfile"
)

// PostedEvent is an event as a client sent it.
type PostedEvent struct {
	ID, User, Item string
	Time           time.Time
	Action         string
}

// These decode a server's bodies as package model does a request, and admit is as in its ParseRequestWithin.
// They need no type of that package's, so they are called directly.
var (
	ParseEvents func(data []byte, admit func(field string, length int) error) (events []PostedEvent, ignored []string, err error)
	ParseBatch  func(data []byte, admit func(field string, length int) error) (requests [][]byte, ignored []string, err error)
	ParseName   func(data []byte, field string) (string, error)
	ParseTime   func(text, field string) (time.Time, error)
)

// ParseRequest is that function of package model, with memory for the history that the caller can use again.
var ParseRequest func(data []byte, admit func(field string, length int) error, into, room any) error

// These keep a served model up to date.
var (
	Recount func(model any, contents *modelfile.Contents, counts blend.Counts)
	Forget  func(model any, users []uint64)
)
