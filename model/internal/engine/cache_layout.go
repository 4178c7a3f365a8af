package engine

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/features"
)

// maxPages keeps a cache's rows within what attention can number.
const maxPages = 1<<30/features.PageSize - 1

// cacheLayout is how one model divides the cache's memory. Without a cache it has no pages.
type cacheLayout struct {
	layers           []kernels.Cache // of each attention layer in turn
	pages, pageBytes int
	lookahead        int // as [features.Spec.Lookahead]
}

// CacheError says why a model cannot use the cache that was asked for.
type CacheError struct{ error }

func cacheErrorf(format string, args ...any) error { return CacheError{fmt.Errorf(format, args...)} }

// layOutCache learns the widths of a model's keys and values from a graph that is never run.
func (s *Slot) layOutCache(v *Version) (layout cacheLayout, err error) {
	layout.lookahead = v.Features.Lookahead()
	d := s.declaration(v, planKey{mode: v.plainest, Capacity: features.CapacityFor(1, 1), candidates: 1})
	var times kernels.Tensor // which the layers share
	d.writeCache = func(b *graph.Builder, k, v, keyTimes *graph.Value) layers.Cache {
		layer := kernels.Cache{K: kernels.Tensor{Type: k.Type, Cols: k.Cols}, V: kernels.Tensor{Type: v.Type, Cols: v.Cols}}
		if keyTimes != nil {
			layer.Times.Type, times.Type = kernels.I64, kernels.I64
		}
		layout.layers = append(layout.layers, layer)
		return layers.Cache{}
	}
	d.declare()
	if len(layout.layers) == 0 {
		return layout, cacheErrorf("the model's blocks give their attention no cache")
	}

	var matrices []*kernels.Tensor
	rowBytes := times.Type.Size()
	for i := range layout.layers {
		for _, t := range []*kernels.Tensor{&layout.layers[i].K, &layout.layers[i].V} {
			t.Stride = t.Type.Pad(t.Cols)
			matrices, rowBytes = append(matrices, t), rowBytes+t.Stride*t.Type.Size()
		}
	}
	layout.pageBytes = rowBytes * features.PageSize
	if layout.pages = min(s.cacheMemory.Size()/layout.pageBytes, maxPages); layout.pages == 0 {
		return layout, cacheErrorf("%d bytes hold nothing: this model needs %d for every %d events", s.cacheMemory.Size(), layout.pageBytes, features.PageSize)
	}
	rows, offset := layout.pages*features.PageSize, 0
	for _, t := range matrices {
		t.Buffer, t.Offset, t.Rows = s.cacheMemory, offset, rows
		offset += rows * t.Stride * t.Type.Size()
	}
	times.Buffer, times.Offset, times.Rows, times.Cols, times.Stride = s.cacheMemory, offset, 1, rows, rows
	for i := range layout.layers {
		if layer := &layout.layers[i]; layer.Times.Type != 0 {
			layer.Times = times
		}
	}
	return layout, nil
}
