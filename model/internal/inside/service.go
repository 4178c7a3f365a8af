package inside

import (
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/bridge"
	"github.com/transducer/transducer/model/internal/modelfile"
)

// Recount gives a model's later calls other trend counts, unless a model of other [Contents] has replaced it.
func Recount(m *model.Model, contents *modelfile.Contents, counts blend.Counts) {
	bridge.Recount(m, contents, counts)
}

// ParseRequest is [model.ParseRequestWithin], except that it may put the history in room, which may be nil, and enlarge that.
func ParseRequest(data []byte, admit func(field string, length int) error, into *model.Request, room *[]model.Event) error {
	return bridge.ParseRequest(data, admit, into, room)
}

// Forget drops users from a model's cache, by the keyed.Hash of their ids.
func Forget(m *model.Model, users []uint64) { bridge.Forget(m, users) }
