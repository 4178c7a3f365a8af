package layers

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Remember returns a [Sequences.Remember] for one graph, which gives its attention layers the
// caches in turn. Each layer first writes its new rows at the places given, as [kernels.WriteCache] does.
func Remember(caches []kernels.Cache, places *graph.Value) func(b *graph.Builder, k, v, times *graph.Value) Cache {
	layer := 0
	return func(b *graph.Builder, k, v, times *graph.Value) (cache Cache) {
		if layer == len(caches) {
			b.Failf("there are caches for only %d attention layers", len(caches))
			return cache
		}
		memory, name := caches[layer], fmt.Sprint("cache ", layer)
		layer++
		cache.K, cache.V = b.External(name+" keys", memory.K), b.External(name+" values", memory.V)
		if memory.Times.Present() {
			cache.Times = b.External(name+" times", memory.Times)
		}
		written := b.Effect(cache.K)
		b.Apply(graph.Op{Name: "write cache", In: list{k, v, times, places}, Out: list{written}, Launch: func(f *graph.Frame) error {
			return f.Device.WriteCache(kernels.WriteCache{
				K: f.Tensor(k), V: f.Tensor(v), Times: f.Tensor(times), Rows: f.Tensor(places), Cache: memory, Live: f.Live(k),
			})
		}})
		b.Keep(written)
		return cache
	}
}
