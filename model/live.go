package model

import (
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/bridge"
	"github.com/transducer/transducer/model/internal/modelfile"
)

func init() {
	bridge.Recount = func(m any, contents *modelfile.Contents, counts blend.Counts) { m.(*Model).recount(contents, counts) }
	bridge.Forget = func(m any, users []uint64) { m.(*Model).slot.Forget(users) }
}

// recount lays newer counts over the version that has these contents. Its network, plans and cache stay as they are.
func (m *Model) recount(contents *modelfile.Contents, counts blend.Counts) {
	version := m.slot.Current()
	if version.Contents != contents {
		return
	}
	newer, owner := *contents, *servedBy(version)
	newer.Blend = new(*contents.Blend)
	newer.Blend.Counts = counts
	owner.blend = blendedWith(&newer, owner.blend.index)
	owner.blend.trending() // or a request would wait for the sort after each refresh
	version.Rescore(owner.blend.scorings, &owner)
}
