package model

import (
	"context"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/bridge"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/weights"
)

func init() {
	bridge.File = func(snapshot any) *modelfile.File { return snapshot.(*Snapshot).file }
	bridge.Contents = func(m any) *modelfile.Contents { return m.(*Model).slot.Current().Contents }
	bridge.Shape = func(config any) arch.Shape { return config.(Config).shape() }
	bridge.Build = func(contents modelfile.Contents, config, provenance any, params []*layers.Param, put func(*weights.File, *layers.Param) error) (any, error) {
		return build(contents, config.(Config), provenance.(Provenance), params, put)
	}
	bridge.Seen = func(seen, fallback string) (string, error) {
		chosen, err := chooseSeen(Seen(seen), Seen(fallback))
		return string(chosen), err
	}
	bridge.Overlay = func(m any, contents *modelfile.Contents) (any, error) { return m.(*Model).overlay(contents) }
	bridge.Number = func(request any, numbered *bridge.Numbered) { request.(*Request).numbered = numbered }
	bridge.Probe = func(snapshot any) error { return snapshot.(*Snapshot).probe() }
	bridge.Adjust = func(ctx context.Context, m, requests any) (any, error) {
		return m.(*Model).ask(ctx, adjustCall, requests.([]Request))
	}
	bridge.Rank = func(ctx context.Context, m, requests any) ([]int32, error) {
		return m.(*Model).rank(ctx, requests.([]Request))
	}
}
