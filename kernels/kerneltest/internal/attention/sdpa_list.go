package attention

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/golden"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// sdpaList gathers the cases of one direction, named as those of an attentionList are.
type sdpaList struct{ attentionList }

func sdpaCases(l sdpaList) {
	l.basics()
	l.goldens()
	l.masks()
	l.sizes()
	l.teams()
	l.groups()
	l.broadcasts()
	l.dropouts()
	l.halves()
	l.unusedRows()
	l.pitfalls()
	if !l.backward {
		l.caches()
	}
	for i := range 60 {
		l.add(fmt.Sprint("random,", i), l.anyCase(), l.AnyVariant())
	}
	l.big()
}

func (l sdpaList) run(c sdpaCase) func(*rig.Rig) {
	if l.backward {
		return c.backward
	}
	return c.forward
}

func (l sdpaList) add(name string, c sdpaCase, variants ...rig.Variant) {
	l.addTyped(name+","+c.String(), c.f16, l.run(c), variants)
}

func (l sdpaList) basics() {
	for _, size := range []int{64, 32, 128} {
		for _, length := range []int{1, 64, 200} {
			c := causalCase(rig.TightHeads(1, size), length)
			c.dead = 0
			l.add(fmt.Sprint("basic,L", length), c.softmax())
			l.add(fmt.Sprint("basic,L", length), c.withMask(masking{}).softmax())
		}
		l.add("basic,smallEdges", causalCase(rig.TightHeads(2, size), rig.TileEdges[:6]...).softmax())
	}
	l.add("basic,largeEdges", causalCase(rig.TightHeads(1, 32), append([]int{95, 96, 97, 191, 192, 193}, rig.TileEdges[6:]...)...).softmax())
	l.add("basic,largeEdges", causalCase(rig.TightHeads(1, 64), 95, 96, 97, 127, 128, 129).withMask(masking{}).softmax())
	l.add("basic,someEmpty", causalCase(rig.TightHeads(2, 32), 0, 1, 0, 1).softmax())
	l.add("basic,allEmpty", causalCase(rig.TightHeads(2, 32), 0, 0).softmax(), rig.Padded, rig.Replayed)
	l.add("basic,noSequences", causalCase(rig.TightHeads(2, 32)).softmax())
	l.add("basic,L600", causalCase(rig.TightHeads(1, 16), 600).softmax())
	l.add("basic,headsInLaps", causalCase(rig.TightHeads(8, 72), 150, 70).softmax())
	for _, size := range []int{16, 72} { // more tiles than the GPU plans at once
		l.add("basic,manySteps", causalCase(rig.TightHeads(2, size), 3, 2200).withKeys(2200, 3).withKeyHeads(1).withMask(masking{}).softmax())
	}
	l.add("strided", causalCase(rig.PaddedHeads(2, 25), mixedLengths...).softmax(), rig.EveryVariant...)
	l.add("strided", causalCase(kernels.Heads{Count: 2, Size: 20, Stride: 72}, 70, 5).softmax())
	for _, heads := range []kernels.Heads{rig.PaddedHeads(2, 25), rig.TightHeads(2, 25), rig.TightHeads(2, 64)} {
		c := causalCase(heads, 70, 1, 0, 65)
		c.packed = true
		l.add("packed", c.softmax(), rig.Padded, rig.Replayed)
	}
	for _, scale := range []float32{4, -0.25, 1e-3} {
		c := causalCase(rig.TightHeads(2, 32), mixedLengths...)
		c.alpha = scale
		l.add(fmt.Sprint("scale", scale), c.softmax())
		l.add(fmt.Sprint("scale", scale), c.withMask(masking{window: window(40, 9)}).softmax().withBias("11QK", maskingBias))
	}
	if c := causalCase(rig.TightHeads(2, 64), mixedLengths...).softmax(); !l.backward {
		c.noLogSums = true
		l.add("basic", c)
	}
}

func (l sdpaList) goldens() {
	for _, name := range golden.SDPANames {
		l.Add("golden,"+name, func(r *rig.Rig) {
			file, err := golden.LoadSDPA(name)
			if r.OK(err) {
				heads, valueHeads := rig.TightHeads(file.Heads, file.Q.Cols/file.Heads), rig.TightHeads(file.Heads, file.Out.Cols/file.Heads)
				c := attentionCase{heads: heads, valueHeads: valueHeads, keyHeads: file.KeyHeads, alpha: float32(file.Scale)}
				l.run(sdpaCase{attentionCase: c, file: file})(r)
			}
		}, rig.Dense)
	}
}

func (l sdpaList) masks() {
	for i, mask := range everyMask {
		heads := rig.TightHeads(1, []int{32, 64, 16, 128}[i%4])
		l.add("mask", causalCase(heads, 260, 17, 70, 76, 0, 3).withKeys(260, 17, 200, 30, 5, 0).withMask(mask).softmax())
	}
	for _, mask := range topLeftMasks {
		l.add("topLeft", causalCase(rig.TightHeads(1, 32), 70, 200, 76, 9).withKeys(200, 66, 1, 9).withMask(mask).softmax())
	}
	for _, mask := range append([]masking{causal}, typicalMasks...) {
		c := causalCase(rig.TightHeads(2, 32), mixedLengths...).withMask(mask)
		c.roomy, c.dead = true, 300
		l.add("replay", c.softmax(), rig.Replayed)
	}
	for _, queries := range []int{1, 16} {
		c := causalCase(rig.TightHeads(2, 64), queries, 1).withKeys(2000, 800)
		l.add(fmt.Sprint("fewerQueries,split,Q", queries), c.softmax())
		l.add(fmt.Sprint("fewerQueries,split,Q", queries), c.withKeyHeads(1).softmax().withBias("1HQK", risingBias).withVisible("BHQ1").withDropout(0.2))
	}
}

func (l sdpaList) sizes() {
	for _, size := range append([]int{1, 33}, rig.HeadSizes...) {
		name := fmt.Sprint("size", size)
		l.add(name, causalCase(rig.PaddedHeads(2, size), 131, 1, 0, 30).softmax())
		c := causalCase(rig.TightHeads(2, size), 70, 1, 30).withKeys(135, 7, 30).withMask(masking{causal: true, contexts: 3, targets: 20})
		l.add(name, c.withKeyHeads(1).softmax().withBias("B1QK", "").withDropout(0.2), rig.Dense)
	}
	for _, size := range []int{128, 256} {
		l.add(fmt.Sprintf("size%d,edges", size), causalCase(rig.TightHeads(1, size), 63, 64, 65, 127, 128, 129, 257).checking(60).softmax())
	}
	for _, pair := range [][2]int{{32, 16}, {16, 40}, {25, 50}, {64, 128}, {128, 64}, {192, 128}, {256, 8}, {8, 256}} {
		c := causalCase(rig.PaddedHeads(2, pair[0]), 131, 0, 9)
		c.valueHeads = rig.PaddedHeads(2, pair[1])
		l.add("valueSize", c.softmax())
		c.packed, c.lengths = true, []int{40, 0, 9}
		l.add("valueSize", c.withKeys(100, 3, 9).withKeyHeads(1).withMask(masking{}).softmax(), l.AnyVariant())
	}
}

func (l sdpaList) groups() {
	for i, counts := range [][2]int{{2, 1}, {4, 2}, {6, 2}, {3, 3}, {8, 1}} {
		c := causalCase(rig.PaddedHeads(counts[0], []int{128, 64, 25, 32, 16}[i]), 131, 0, 9).withKeyHeads(counts[1])
		l.add("grouped", c.softmax(), rig.Padded, rig.ReplayedOdd)
		c.lengths = []int{40, 2, 9}
		l.add("grouped", c.withKeys(100, 0, 9).withMask(typicalMasks[i]).softmax().withBias("1HQK", "").withVisible("BH1K").withDropout(0.1))
	}
}

func (l sdpaList) broadcasts() {
	for i, shape := range everyBroadcasting {
		c := causalCase(rig.TightHeads(2, 32), 100, 1, 0, 40).withKeys(140, 3, 2, 40).withMask([]masking{{}, causal}[i%2]).softmax()
		l.add("bias", c.withBias(shape, ""))
		l.add("visible", c.withVisible(shape))
	}
	c := causalCase(rig.TightHeads(2, 64), 70, 9).withKeys(200, 75).withMask(masking{}).softmax()
	for _, style := range []biasStyle{maskingBias, lowestBias, sunkenBias, risingBias} {
		l.add("bias", c.withBias("BHQK", style))
	}
	l.add("bias", c.withBias("B1QK", maskingBias).withVisible("1HQK"), rig.EveryVariant[1:]...)
	for _, mask := range slices.Concat(typicalMasks[1:], topLeftMasks[:1]) {
		c := causalCase(rig.TightHeads(2, 16), 140, 9).withKeys(150, 5).withMask(mask)
		c.roomy, c.slack = true, 20
		l.add("bias", c.softmax().withBias("BHQK", "").withVisible("B11K"))
	}
	if c.frozen = true; l.backward {
		l.add("bias", c.withBias("BHQK", maskingBias))
	}
}

func (l sdpaList) dropouts() {
	for i, rate := range []float32{0.1, 0.5, 0.9} {
		c := causalCase(rig.TightHeads(3, []int{64, 32, 128}[i]), mixedLengths...)
		l.add(fmt.Sprint("dropout", rate), c.softmax().withDropout(rate), rig.Padded, rig.Replayed)
	}
	for _, mask := range typicalMasks {
		l.add("dropout", causalCase(rig.TightHeads(2, 16), 140, 9).withKeys(200, 9).withMask(mask).softmax().withDropout(0.2))
	}
}

func (l sdpaList) halves() {
	for i, size := range []int{8, 25, 64, 128, 256} {
		c := causalCase(rig.PaddedHeads(2, size), 131, 0, 9)
		c.f16 = true
		l.add("f16", c.softmax())
		c.lengths = []int{40, 9}
		style := []biasStyle{lowestBias, maskingBias, "", risingBias, ""}[i]
		l.add("f16", c.withKeys(100, 9).withKeyHeads(1).withMask(typicalMasks[i]).softmax().withBias("BHQK", style).withDropout(0.2), l.AnyVariant())
	}
}

func (l sdpaList) unusedRows() {
	for _, size := range []int{25, 64, 128, 256} {
		c := causalCase(rig.PaddedHeads(1, size), 70, 30, 0, 64, 5)
		unused, poisoned := c, c
		unused.slack, unused.lead, poisoned.poisoned = 140, 5, true
		for i, c := range []attentionCase{unused, poisoned} {
			name := []string{"unused", "poisoned"}[i]
			l.add(name, c.softmax())
			l.add(name, c.withKeys(100, 9, 7, 65, 0).withMask(masking{}).softmax().withBias("B1QK", "").withDropout(0.2), rig.Replayed)
		}
	}
}

func (l sdpaList) pitfalls() {
	for _, size := range []int{32, 128} {
		heads := rig.TightHeads(2, size)
		l.add("pitfall,76queriesOn1key", causalCase(heads, 76).withKeys(1).softmax())
		l.add("pitfall,76queriesOn1key", causalCase(heads, 76).withKeys(1).withMask(topLeftMasks[0]).softmax())
		l.add("pitfall,noKeys", causalCase(heads, 76, 3, 0).withKeys(0, 3, 70).softmax())
		l.add("pitfall,hiddenRows", causalCase(heads, 200, 100).withMask(masking{spans: 1, spanStyle: lateSpans}).softmax())
		late := causalCase(heads, 20).withKeys(200).withMask(masking{}).softmax()
		l.add("pitfall,hiddenRows", late.withVisible("11QK"))
		l.add("pitfall,hiddenRows", late.withBias("11QK", maskingBias))
		l.add("pitfall,emptySequences", causalCase(heads, 0, 1, 0, 1).softmax().withBias("B1QK", ""))
		l.add("pitfall,onlyEmptySequences", causalCase(heads, 0, 0).withKeys(0, 0).softmax().withBias("BHQK", ""))
		l.add("pitfall,width43", causalCase(rig.TightHeads(4, size), 43, 17).softmax().withBias("B1QK", ""), rig.Padded, rig.Dense)
	}
}

// anyCase draws a combination of all features.
func (l sdpaList) anyCase() sdpaCase {
	c := l.attentionList.anyCase(l.UpTo(3), 150).softmax()
	c.times, c.denseHeads, c.denseIsFrozen, c.fp8 = timeline{}, 0, false, ""
	if l.Coin() {
		c.keyHeads = min(c.heads.Count, 2)
		if c.heads.Count = c.keyHeads * l.UpTo(3); c.valueHeads.Count > 0 {
			c.valueHeads.Count = c.heads.Count
		}
	}
	if m := &c.mask; m.lookback == nil && m.targets == 0 && c.paging.size == 0 {
		m.topLeft = l.Coin()
	}
	if l.Coin() {
		c.bias, c.biasStyle, c.frozen = rig.Pick(l.List, everyBroadcasting...), rig.Pick(l.List, "", "", maskingBias, risingBias), l.backward && l.UpTo(4) == 1
	}
	c.visible, c.dropout = rig.Pick(l.List, "", "", rig.Pick(l.List, everyBroadcasting...)), rig.Pick[float32](l.List, 0, 0, 0.3)
	c.noLogSums = !l.backward && l.UpTo(4) == 1
	return c
}

func (l sdpaList) big() {
	l.add("basic,manyTiles,heavy", causalCase(rig.TightHeads(8, 32), Jagged(96, 200)...).withKeyHeads(2).checking(200).softmax().withDropout(0.2))
	l.add("basic,longTiles,heavy", causalCase(rig.TightHeads(2, 64), Jagged(10, 2048)...).checking(50).softmax())
	l.add("basic,longTiles,heavy", causalCase(rig.TightHeads(2, 128), 1024, 1024).withMask(masking{}).checking(30).softmax())
	l.add("size256,manyTiles,heavy", causalCase(rig.TightHeads(2, 256), Jagged(24, 500)...).checking(60).softmax())
	l.add("mask,manyTiles,heavy", causalCase(rig.TightHeads(4, 32), Jagged(40, 600)...).withMask(masking{causal: true, contexts: 5, targets: 150}).checking(200).softmax())
	l.add("pitfall,70000x2,heavy", causalCase(rig.TightHeads(1, 8), slices.Repeat([]int{2}, 70000)...).checking(2000).softmax())
	long := causalCase(rig.TightHeads(2, 64), 33728).checking(48).softmax()
	l.AddLarge("L33728,heavy,"+long.String(), func(r *rig.Rig) { linearMemory(long.attentionCase, l.run(long), r) })
	huge := causalCase(rig.TightHeads(16, 64), slices.Repeat([]int{70}, 30000)...).checking(100).softmax() // more than 2³¹ elements
	l.AddLarge("30000x70,heavy,"+huge.String(), l.run(huge))
}
