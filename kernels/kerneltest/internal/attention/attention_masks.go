package attention

import (
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

const unbounded = kernels.Unbounded

// typicalMasks has one mask of each kind but causal, to cross with other features.
var typicalMasks = []masking{
	{},
	{window: window(70, 9)},
	{causal: true, contexts: 4, targets: 70, group: 3},
	{spans: 2, spanStyle: tiledSpans},
	{lookback: lookback(30, 0), contexts: 3, targets: 9},
}

var everyMask = []masking{
	{}, causal,
	{window: window(0, 0)}, {window: window(9, 3)}, {window: window(63, 0)}, {window: window(64, 64)}, {window: window(200, 140)},
	{window: window(0, unbounded)}, {window: window(unbounded, 0)}, {window: window(70, unbounded)}, {window: window(unbounded, 70)},
	{window: window(0, 129)}, {window: window(150, 40), causal: true}, {window: window(math.MaxInt, math.MaxInt32)},

	{causal: true, contexts: 4}, {causal: true, contexts: 140}, {causal: true, targets: 9}, {causal: true, targets: 200},
	{causal: true, targets: 1000}, {causal: true, contexts: 1000}, {causal: true, contexts: 65, targets: 129},
	{causal: true, targets: 200, group: 7}, {causal: true, targets: 257, group: 128}, {causal: true, contexts: 3, targets: 70, group: 1000},
	{targets: 200, group: 70}, {window: window(20, 0), contexts: 70, targets: 140}, {window: window(140, 5), contexts: 5, targets: 70, group: 4},

	{spans: 1, spanStyle: scatteredSpans}, {spans: 2, spanStyle: scatteredSpans}, {spans: 3, spanStyle: scatteredSpans}, {spans: 4, spanStyle: scatteredSpans},
	{spans: 1, spanStyle: tiledSpans}, {spans: 2, spanStyle: tiledSpans}, {spans: 3, spanStyle: tiledSpans}, {spans: 4, spanStyle: tiledSpans},
	{spans: 3, spanStyle: tiledSpans, causal: true}, {spans: 2, spanStyle: scatteredSpans, window: window(100, 20)},

	{lookback: lookback(0, 0), causal: true, contexts: 4, targets: 70}, {lookback: lookback(0, 0), contexts: 70, targets: 140},
	{lookback: lookback(8, 0), causal: true, contexts: 3, targets: 140}, {lookback: lookback(140, 0), causal: true},
	{lookback: lookback(20, 0), contexts: 70, targets: 9}, {lookback: lookback(1, 0), contexts: 1},
	{lookback: lookback(20, 70), causal: true, contexts: 3, targets: 70}, {lookback: lookback(20, 130), targets: 9},
}

var topLeftMasks = []masking{
	{topLeft: true, causal: true}, {topLeft: true, window: window(9, 3)}, {topLeft: true, window: window(0, unbounded)},
	{topLeft: true, window: window(70, 140), causal: true}, {topLeft: true, spans: 2, spanStyle: tiledSpans, causal: true},
}

func (l attentionList) masks() {
	for _, mask := range topLeftMasks {
		c := causalCase(rig.TightHeads(2, 32), 70, 200, 76, 9).withKeys(150, 66, 1, 9).withMask(mask)
		l.add("topLeft", c)
		l.add("topLeft", c.withTimes(sortedTimes).withDense(1))
	}
	for i, mask := range everyMask {
		// Five and four tiles of 64 rows, and one.
		l.add("mask", causalCase(rig.TightHeads(1, []int{16, 32}[i%2]), 300, 0, 193+i%2*63, 1, 17).withMask(mask))
		heads := rig.TightHeads(1, []int{64, 32, 128}[i%3])
		l.add("fewerQueries", causalCase(heads, 70, 1, 0, 9).withKeys(330, 128, 5, 9).withMask(mask))
		l.add("moreQueries", causalCase(heads, 200, 76, 3).withKeys(66, 1, 0).withMask(mask))
	}
	for _, queries := range []int{1, 16} {
		l.add("fewerQueries,split", causalCase(rig.TightHeads(2, 64), queries, 1).withKeys(3000, 700))
	}
}

func (l attentionList) unusedRows() {
	for _, size := range []int{25, 64, 128, 256} {
		c := causalCase(rig.PaddedHeads(1, size), 70, 30, 0, 64, 5)
		unused, poisoned, late := c, c, c
		unused.slack, poisoned.poisoned, late.lead = 140, true, 5
		l.add("unused,lead", late.withKeys(70, 40, 1, 130, 5))
		for _, feature := range []struct {
			name string
			attentionCase
		}{{"unused", unused}, {"poisoned", poisoned}} {
			name, c := feature.name, feature.attentionCase
			l.add(name, c)
			l.add(name, c.withMask(masking{}).withTimes(sortedTimes))
			l.add(name, c.withKeys(100, 9, 7, 65, 0).withMask(rig.Pick(l.List, typicalMasks...)), rig.Replayed)
			if size == 64 || size == 128 {
				c.slack = min(c.slack, 9)
				l.add(name, c.withDense(1))
				c.fp8 = quantize.ByBlock
				l.add(name, c)
			}
		}
	}
}

// anyCase draws a combination of all features.
func (l attentionList) anyCase(sequences, longest int) attentionCase {
	oneIn := func(n int) bool { return l.Random.IntN(n) == 0 }
	sometimes := func(most int) int { return rig.Pick(l.List, 0, l.UpTo(most)) }
	lengths := func() []int {
		drawn := make([]int, sequences)
		for i := range drawn {
			drawn[i] = l.Random.IntN(rig.Pick(l.List, longest, longest, longest/8) + 1)
		}
		return drawn
	}
	size := func() int { return l.UpTo(rig.Pick(l.List, 64, 64, kernels.MaxHeadSize)) }
	count, layOut := l.UpTo(3), rig.Pick(l.List, rig.PaddedHeads, rig.PaddedHeads, rig.TightHeads)
	c := attentionCase{
		heads: layOut(count, size()), lengths: lengths(), dead: sometimes(70), slack: sometimes(70), roomy: oneIn(3), mask: l.anyMask(longest),
		times: rig.Pick(l.List, timeline{}, timeline{}, timeline{}, sortedTimes, unsortedTimes, hugeTimes), positions: l.UpTo(250),
		denseHeads: rig.Pick(l.List, 0, 0, 0, 0, 1, count), packed: oneIn(3), poisoned: oneIn(8),
	}
	c.denseIsFrozen = c.denseHeads > 0 && l.backward && oneIn(3)
	if oneIn(3) {
		c.valueHeads = layOut(count, size())
	}
	if oneIn(2) {
		c.keys = lengths()
	}
	if oneIn(5) {
		c.lead = l.UpTo(9)
	}
	if oneIn(5) {
		c.alpha = -0.1
	}
	if !l.backward && oneIn(3) {
		c.paging = paging{size: rig.Pick(l.List, 16, 32, 48, 64, 256), cached: lengths()}
	}
	if c.f16 = oneIn(6); !c.f16 && c.paging.size == 0 && oneIn(4) {
		c.fp8 = rig.Pick(l.List, quantize.Groupings...)
	}
	if slices.Max(c.lengths) == 0 {
		c.lengths[0] = 1
	}
	return c
}

func (l attentionList) anyMask(longest int) masking {
	sometimes := func(most int) int { return rig.Pick(l.List, 0, l.UpTo(most)) }
	m := masking{causal: l.Coin()}
	kind := l.Random.IntN(5)
	if kind != 0 && l.Coin() {
		m.window = window(rig.Pick(l.List, unbounded, sometimes(longest)), rig.Pick(l.List, unbounded, sometimes(longest)))
	}
	switch kind {
	case 0:
		m.lookback, m.contexts, m.targets = lookback(sometimes(longest), 0), sometimes(longest), sometimes(longest)
		if m.lookback.Steps > 0 {
			m.lookback.FullRows = sometimes(longest)
		}
	case 1:
		m.contexts, m.targets, m.group = sometimes(longest), l.UpTo(longest), sometimes(20)
	case 2:
		m.spans, m.spanStyle = l.UpTo(4), rig.Pick(l.List, scatteredSpans, tiledSpans)
	}
	return m
}
