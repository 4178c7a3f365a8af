package attention

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

func pagedCase(heads kernels.Heads, size int, queries, cached []int) attentionCase {
	c := causalCase(heads, queries...)
	c.paging = paging{size: size, cached: cached}
	return c
}

func (l attentionList) caches() {
	for _, size := range []int{16, 32, 48, 64, 256} {
		c := pagedCase(rig.TightHeads(2, 64), size, []int{70, 1, 0, 9, 5}, []int{3*size + 5, size, 40, 0, 301})
		l.add("cache", c, rig.Padded, rig.Replayed)
		l.add("cache", c.withTimes(sortedTimes))
		l.add("cache,noNewKeys", c.withKeys(0, 0, 0, 0, 0))
		c.heads, c.slack, c.roomy = rig.PaddedHeads(2, 25), 7, true
		l.add("cache", c.withMask(masking{causal: true, targets: 40}), l.AnyVariant())
		c = pagedCase(rig.TightHeads(2, 128), size, []int{72, 9, 5, 3}, []int{200, 2 * size, size + 1, 0}).withKeys(64, 1, 0, 3)
		c.paging.interleaved = true
		l.add("cache,FBGEMM", c, rig.Dense)
	}
	c := pagedCase(rig.TightHeads(2, 32), 32, []int{70, 3, 9}, []int{130, 64, 33})
	for _, mask := range typicalMasks {
		l.add("cache", c.withMask(mask))
	}
	for _, change := range []func(*attentionCase){
		func(c *attentionCase) { c.denseHeads = 2 },
		func(c *attentionCase) { c.f16 = true },
		func(c *attentionCase) { c.poisoned = true },
		func(c *attentionCase) { c.paging.shared = true },
		func(c *attentionCase) { c.valueHeads = rig.TightHeads(2, 96) },
		func(c *attentionCase) { c.heads = rig.TightHeads(1, 256) },
		func(c *attentionCase) { c.heads = rig.TightHeads(3, 25) },
	} {
		changed := c
		change(&changed)
		l.add("cache", changed)
	}
	c.paging.cached = []int{0, 0, 0}
	l.add("cache,noCachedKeys", c)
	c.paging.cached = nil
	l.add("cache,noPages", c)
	c.paging.cached, c.keys, c.dead = []int{130, 64, 0}, []int{0, 0, 0}, 0
	l.add("cache,noRowsOfK", c.withTimes(sortedTimes))

	for i, queries := range []int{1, 2, 7, 16} {
		c := pagedCase(rig.TightHeads(2, []int{64, 128, 32, 256}[i]), []int{64, 32, 48, 256}[i], []int{queries}, []int{2000 + 777*i})
		l.add(fmt.Sprint("cache,split,Q", queries), c, rig.Padded, rig.Replayed)
		c.lengths, c.paging.cached, c.slack, c.heads.Count = []int{queries, 0, 1, 3}, []int{3001, 500, 5, 1024}, 3, 1
		l.add(fmt.Sprint("cache,split,Q", queries), c.withTimes(sortedTimes).withMask(masking{causal: true, targets: queries / 2}))
		l.add(fmt.Sprint("cache,split,Q", queries), c.withMask(masking{window: window(700, 0)}))
	}
	c = pagedCase(rig.TightHeads(4, 128), 64, []int{264}, []int{2048})
	l.add("cache,264on2048,heavy", c.withMask(masking{causal: true, targets: 256}).checking(40))
}

func (l sdpaList) caches() {
	for _, size := range []int{16, 32, 48, 64, 256} {
		c := pagedCase(rig.TightHeads(2, 64), size, []int{70, 1, 0, 9, 5}, []int{2*size + 5, size, 40, 0, 301})
		l.add("cache", c.softmax(), rig.Padded, rig.Replayed)
		l.add("cache,noNewKeys", c.withKeys(0, 0, 0, 0, 0).withKeyHeads(1).softmax())
		c.heads, c.slack, c.roomy = rig.PaddedHeads(4, 25), 7, true
		l.add("cache", c.withKeyHeads(2).withMask(masking{causal: true, targets: 40}).softmax(), l.AnyVariant())
	}
	c := pagedCase(rig.TightHeads(2, 32), 32, []int{70, 3, 9}, []int{130, 64, 33})
	for _, mask := range typicalMasks {
		l.add("cache", c.withMask(mask).softmax())
	}
	l.add("cache", c.softmax().withBias("BHQK", maskingBias).withVisible("B11K").withDropout(0.2))
	for _, change := range []func(*attentionCase){
		func(c *attentionCase) { c.f16 = true },
		func(c *attentionCase) { c.poisoned = true },
		func(c *attentionCase) { c.paging.shared = true },
		func(c *attentionCase) { c.heads, c.valueHeads = rig.TightHeads(1, 256), rig.TightHeads(1, 96) },
		func(c *attentionCase) {
			c.heads, c.keys, c.paging.interleaved = rig.TightHeads(2, 128), []int{64, 1, 0}, true
		},
		func(c *attentionCase) { c.paging.cached, c.heads = nil, rig.TightHeads(3, 25) },
		func(c *attentionCase) { c.keys, c.dead = []int{0, 0, 0}, 0 },
	} {
		changed := c
		change(&changed)
		l.add("cache", changed.softmax())
	}
	for i, queries := range []int{1, 7, 16} {
		c := pagedCase(rig.TightHeads(2, []int{64, 128, 32}[i]), []int{64, 32, 48}[i], []int{queries, 0, 1}, []int{1500 + 777*i, 500, 1024})
		c.slack = 3 * i
		l.add(fmt.Sprint("cache,split,Q", queries), c.withKeyHeads(1).softmax(), rig.Padded, rig.Replayed)
		l.add(fmt.Sprint("cache,split,Q", queries), c.withMask(masking{window: window(900, 0)}).softmax())
	}
}
