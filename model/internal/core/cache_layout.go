package core

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
)

// maxPages keeps a cache's rows within what attention can number.
const maxPages = 1<<30/batch.PageSize - 1

// cacheLayout is how one model divides the cache's memory. Without a cache it has no pages.
type cacheLayout struct {
	layers           []kernels.Cache // of each attention layer in turn
	pages, pageBytes int
	// lookahead is how many later events a row is valid only with. In the paper's model it reads the next one's
	// time, so the last row depends on the request's. Any retrieval model needs that row afresh, to answer from.
	lookahead int
}

// layOutCache learns the widths of a model's keys and values from a graph that is never run.
func (e *Engine) layOutCache(v *Version) (layout cacheLayout, err error) {
	mode := TasksMode
	if v.Contents.Signals == nil {
		mode, layout.lookahead = EmbedMode, 1
	}
	d := e.declaration(v, planKey{mode: mode, Capacity: batch.CapacityFor(1, 1), candidates: 1})
	var times kernels.Tensor // which the layers share
	d.remember = func(b *graph.Builder, k, v, keyTimes *graph.Value) layers.Cache {
		layer := kernels.Cache{K: kernels.Tensor{Type: k.Type, Cols: k.Cols}, V: kernels.Tensor{Type: v.Type, Cols: v.Cols}}
		if keyTimes != nil {
			layer.Times.Type, times.Type = kernels.I64, kernels.I64
		}
		layout.layers = append(layout.layers, layer)
		return layers.Cache{}
	}
	d.declare()

	var matrices []*kernels.Tensor
	rowBytes := times.Type.Size()
	for i := range layout.layers {
		for _, t := range []*kernels.Tensor{&layout.layers[i].K, &layout.layers[i].V} {
			t.Stride = t.Type.Pad(t.Cols)
			matrices, rowBytes = append(matrices, t), rowBytes+t.Stride*t.Type.Size()
		}
	}
	layout.pageBytes = rowBytes * batch.PageSize
	if layout.pages = min(e.cacheMemory.Size()/layout.pageBytes, maxPages); layout.pages == 0 {
		return layout, arch.Fieldf("cache", "%d bytes hold nothing: this model needs %d for every %d events", e.cacheMemory.Size(), layout.pageBytes, batch.PageSize)
	}
	rows, offset := layout.pages*batch.PageSize, 0
	for _, t := range matrices {
		t.Buffer, t.Offset, t.Rows = e.cacheMemory, offset, rows
		offset += rows * t.Stride * t.Type.Size()
	}
	times.Buffer, times.Offset, times.Rows, times.Cols, times.Stride = e.cacheMemory, offset, 1, rows, rows
	for i := range layout.layers {
		if layer := &layout.layers[i]; layer.Times.Type != 0 {
			layer.Times = times
		}
	}
	return layout, nil
}
