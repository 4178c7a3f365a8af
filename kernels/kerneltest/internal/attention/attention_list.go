package attention

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/golden"
	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// attentionList gathers the cases of one direction. A name starts with the feature
// that the case is about, and has "heavy" in it if a sanitizer would take long.
type attentionList struct {
	*rig.List
	backward bool
}

func attentionCases(l attentionList) {
	l.basics()
	l.relativeBiases()
	l.goldens()
	l.masks()
	l.unusedRows()
	l.sizes()
	l.teams()
	l.denseBiases()
	l.halves()
	l.quantized()
	l.replays()
	l.pitfalls()
	if !l.backward {
		l.caches()
	}
	for i := range 60 {
		l.add(fmt.Sprint("random,", i), l.anyCase(l.UpTo(4), 150), l.AnyVariant())
	}
	l.big()
}

func (l attentionList) run(c attentionCase, r *rig.Rig) {
	if l.backward {
		c.backward(r)
	} else {
		c.forward(r)
	}
}

func (l attentionList) add(name string, c attentionCase, variants ...rig.Variant) {
	l.addTyped(name+","+c.String(), c.f16, func(r *rig.Rig) { l.run(c, r) }, variants)
}

func (l attentionList) addTyped(name string, f16 bool, run func(*rig.Rig), variants []rig.Variant) {
	first := len(l.Cases)
	l.Add(name, run, variants...)
	for i := first; i < len(l.Cases); i++ {
		l.Cases[i].F16 = f16
	}
}

func (l attentionList) basics() {
	for _, bias := range []timeline{{}, sortedTimes} {
		batch := func(heads kernels.Heads, lengths ...int) attentionCase {
			return causalCase(heads, lengths...).withTimes(bias)
		}
		for _, size := range []int{64, 32} {
			for _, length := range []int{1, 64, 200} {
				c := batch(rig.TightHeads(1, size), length)
				c.dead = 0
				l.add(fmt.Sprint("basic,L", length), c)
			}
			l.add("basic,smallEdges", batch(rig.TightHeads(2, size), rig.TileEdges[:6]...))
			l.add("basic,largeEdges", batch(rig.TightHeads(1, size), append([]int{191, 192, 193}, rig.TileEdges[6:]...)...))
		}
		for _, size := range []int{1, 16, 32, 33, 64} {
			l.add("basic,mixed", batch(rig.PaddedHeads(2, size), mixedLengths...))
		}
		l.add("basic,someEmpty", batch(rig.TightHeads(2, 32), 0, 1, 0, 1))
		l.add("basic,allEmpty", batch(rig.TightHeads(2, 32), 0, 0), rig.Padded, rig.Replayed)
		l.add("basic,noSequences", batch(rig.TightHeads(2, 32)))
		l.add("basic,L600", batch(rig.TightHeads(1, 16), 600))
		l.add("basic,headsInLaps", batch(rig.TightHeads(8, 72), 150, 70))
		for _, size := range []int{16, 72} { // more tiles than the GPU plans at once
			l.add("basic,manySteps", batch(rig.TightHeads(2, size), 3, 2200).withKeys(2200, 3).withMask(masking{}))
		}
		c := batch(rig.TightHeads(1, 32), 3, 70)
		c.dead = 1000
		l.add("basic,mostlyDead", c, rig.Padded, rig.Replayed)

		for _, size := range []int{1, 25, 33, 50} {
			l.add("strided", batch(rig.TightHeads(3, size), 70, 1, 0, 5), rig.Dense)
		}
		l.add("strided", batch(kernels.Heads{Count: 2, Size: 20, Stride: 72}, mixedLengths...))
		l.add("strided", batch(rig.PaddedHeads(2, 25), mixedLengths...), rig.EveryVariant[1:]...)
		for _, heads := range []kernels.Heads{rig.PaddedHeads(2, 25), rig.TightHeads(2, 25), rig.TightHeads(2, 64), rig.TightHeads(2, 128)} {
			c := batch(heads, 70, 1, 0, 65)
			c.packed = true
			l.add("packed", c, rig.Padded, rig.Replayed)
		}
		for _, alpha := range []float32{8, -0.25, 0} {
			c := batch(rig.TightHeads(2, 32), mixedLengths...)
			c.alpha, c.zeroAlpha = alpha, alpha == 0
			l.add(fmt.Sprint("alpha", alpha), c)
			l.add(fmt.Sprint("alpha", alpha), c.withDense(1).withMask(masking{window: window(40, 9)}))
		}
	}
}

func (l attentionList) relativeBiases() {
	for _, times := range []timeline{unsortedTimes, equalTimes, hugeTimes, lateTimes} {
		l.add("relativeBias,mixed", causalCase(rig.PaddedHeads(2, 25), mixedLengths...).withTimes(times))
		l.add("relativeBias,L260", attentionCase{heads: rig.TightHeads(1, 64), lengths: []int{260}, mask: causal, times: times, positions: 300})
	}
	l.add("relativeBias,pairs", attentionCase{heads: rig.TightHeads(1, 8), lengths: slices.Repeat([]int{2}, len(edgeGaps())), mask: causal, times: edgeTimes, positions: 2})
	for _, heads := range []kernels.Heads{rig.TightHeads(2, 40), rig.TightHeads(4, 8)} {
		edges := causalCase(heads, slices.Repeat([]int{farEdgeRows}, len(farEdgeGaps))...).withTimes(farEdgeTimes)
		edges.alpha = 1
		l.add("relativeBias,far", edges.checking(60))
		for _, times := range []timeline{steadyTimes, wideTimes} {
			l.add("relativeBias,far", attentionCase{heads: heads, lengths: []int{590}, mask: causal, times: times, positions: 480, alpha: 1}.checking(60))
		}
	}
	for _, positions := range []int{1, 22, 64, 5000} {
		c := causalCase(rig.TightHeads(4, 16), mixedLengths...).withTimes(sortedTimes)
		c.positions, c.alpha = positions, 1
		l.add("relativeBias,mixed", c)
		c.heads = rig.TightHeads(1, 32)
		l.add("relativeBias,mixed", c.withMask(masking{}))
		l.add("relativeBias,fewerQueries", c.withKeys(200, 70, 3, 140, 5))
		l.add("relativeBias,moreQueries", c.withKeys(3, 0, 3, 60, 5).withMask(masking{}))
	}
	for _, mask := range typicalMasks {
		l.add("relativeBias", causalCase(rig.TightHeads(2, 32), 200, 1, 70).withTimes(sortedTimes).withMask(mask))
		l.add("relativeBias,fewerQueries", causalCase(rig.TightHeads(1, 64), 70, 1, 9).withKeys(260, 65, 9).withTimes(unsortedTimes).withMask(mask))
	}
}

func (l attentionList) goldens() {
	for _, name := range golden.AttentionNames {
		l.Add("golden,"+name, func(r *rig.Rig) {
			file, err := golden.LoadAttention(name)
			if r.OK(err) {
				heads, valueHeads := rig.TightHeads(file.Heads, file.Q.Cols/file.Heads), rig.TightHeads(file.Heads, file.V.Cols/file.Heads)
				l.run(attentionCase{heads: heads, valueHeads: valueHeads, denseHeads: file.DenseBias.Heads, golden: file}, r)
			}
		}, rig.Dense)
	}
}

func (l attentionList) sizes() {
	for _, size := range rig.HeadSizes {
		c := causalCase(rig.PaddedHeads(2, size), 131, 1, 0, 30)
		name := fmt.Sprint("size", size)
		l.add(name, c)
		c.lengths = []int{70, 1, 0, 30}
		l.add(name, c.withTimes(sortedTimes))
		l.add(name, c.withDense(2))
		c.heads = rig.TightHeads(1, size)
		l.add(name, c.withTimes(sortedTimes).withDense(1).withKeys(135, 7, 2, 30).withMask(masking{causal: true, contexts: 3, targets: 20}), rig.Dense)
		if size > 64 {
			l.add(name+",edges", causalCase(c.heads, 63, 64, 65, 127, 128, 129, 257, 385).checking(60))
			l.add(name, causalCase(c.heads, 321, 200).withMask(masking{window: window(140, 70)}).checking(40))
		}
	}
	for _, pair := range [][2]int{{32, 16}, {16, 32}, {25, 50}, {64, 128}, {128, 64}, {192, 128}, {72, 160}, {256, 8}, {8, 256}} {
		c := causalCase(rig.PaddedHeads(2, pair[0]), 131, 0, 9)
		c.valueHeads = rig.PaddedHeads(2, pair[1])
		l.add("valueSize", c)
		c.packed, c.lengths = true, []int{40, 0, 9}
		l.add("valueSize", c.withTimes(sortedTimes).withKeys(100, 3, 9).withMask(masking{}), l.AnyVariant())
	}
}

func (l attentionList) denseBiases() {
	for _, heads := range []int{1, 3} {
		c := causalCase(rig.TightHeads(3, 32), 131, 1, 0, 40).withDense(heads)
		l.add("denseBias", c, rig.Padded, rig.Dense, rig.Odd, rig.Replayed)
		l.add("denseBias", c.withTimes(sortedTimes))
		l.add("denseBias,fewerQueries", c.withKeys(150, 70, 2, 40))
		l.add("denseBias,moreQueries", c.withKeys(50, 0, 2, 39).withMask(masking{}))
		for _, mask := range typicalMasks {
			l.add("denseBias", causalCase(rig.TightHeads(3, 16), 140, 9).withDense(heads).withMask(mask))
		}
		c.denseIsFrozen = true
		if l.backward {
			l.add("denseBias", c)
			l.add("denseBias", c.withTimes(sortedTimes))
		}
		c.denseIsFrozen, c.roomy, c.slack = false, true, 20
		l.add("denseBias", c)
	}
	l.add("denseBias,L256", causalCase(rig.TightHeads(2, 64), 256).withDense(2))
}

func (l attentionList) halves() {
	for _, size := range []int{8, 25, 32, 64, 96, 128, 256} {
		c := causalCase(rig.PaddedHeads(2, size), mixedLengths...)
		c.f16 = true
		l.add("f16", c)
		l.add("f16", c.withTimes(sortedTimes))
		l.add("f16", c.withDense(1+size/32%2).withMask(rig.Pick(l.List, typicalMasks...)), l.AnyVariant())
	}
}

func (l attentionList) quantized() {
	for i, size := range []int{32, 64, 96, 128, 192, 256} {
		for j, g := range quantize.Groupings {
			c := causalCase(rig.TightHeads(2, size), 140, 1, 0, 20)
			c.fp8 = g
			if size == 64 || size == 128 || g == quantize.ByBlock || (i+j)%4 == 0 {
				l.add("fp8", c)
			}
		}
		c := causalCase(rig.TightHeads(1, size), 70, 9).withKeys(270, 9).withMask(typicalMasks[i%len(typicalMasks)])
		c.fp8 = quantize.Groupings[i%2]
		l.add("fp8", c)
		l.add("fp8", c.withTimes(sortedTimes).withMask(causal))
		l.add("fp8", c.withDense(1).withMask(masking{}))
		c = causalCase(rig.TightHeads(2, size), 600, 256, 129).checking(30)
		c.fp8 = quantize.ByBlock
		l.add("fp8,long", c)
	}
	for _, mask := range typicalMasks {
		c := causalCase(rig.TightHeads(1, 64), 200, 1, 70).withMask(mask)
		c.fp8 = quantize.ByBlock
		l.add("fp8", c)
	}
	c := causalCase(rig.TightHeads(2, 64), 70, 30, 0, 9)
	c.fp8 = quantize.ByRow
	l.add("fp8", c, rig.EveryVariant[1:]...)
	c.heads, c.valueHeads = kernels.Heads{Count: 2, Size: 50, Stride: 64}, rig.TightHeads(2, 128)
	l.add("fp8", c)
	c.heads, c.valueHeads, c.packed = rig.TightHeads(2, 72), rig.TightHeads(2, 40), true
	l.add("fp8", c)
}

// replays record a launch, and first run it on another batch under another kind of mask.
func (l attentionList) replays() {
	for _, mask := range append([]masking{causal}, typicalMasks...) {
		c := causalCase(rig.TightHeads(2, 32), mixedLengths...).withMask(mask)
		c.roomy, c.dead = true, 300
		l.add("replay", c, rig.Replayed)
		c.heads = rig.TightHeads(1, 128)
		l.add("replay", c.withTimes(sortedTimes).withKeys(90, 30, 2, 64, 5), rig.Replayed)
	}
}

func (l attentionList) pitfalls() {
	for _, size := range []int{32, 128} {
		heads := rig.TightHeads(2, size)
		l.add("pitfall,76queriesOn1key", causalCase(heads, 76).withKeys(1))
		l.add("pitfall,noKeys", causalCase(heads, 76, 3, 0).withKeys(0, 3, 70))
		l.add("pitfall,hiddenRows", causalCase(heads, 200, 100).withMask(masking{spans: 1, spanStyle: lateSpans}))
		l.add("pitfall,emptySequences", causalCase(heads, 0, 1, 0, 1).withDense(1))
		l.add("pitfall,onlyEmptySequences", causalCase(heads, 0, 0).withKeys(0, 0).withDense(2))
		l.add("pitfall,width43", causalCase(rig.TightHeads(4, size), 43, 17).withDense(1), rig.Padded, rig.Dense)
	}
}

func (l attentionList) big() {
	for _, bias := range []timeline{{}, sortedTimes} {
		l.add("basic,manyTiles,heavy", causalCase(rig.TightHeads(8, 32), Jagged(96, 200)...).withTimes(bias).checking(200))
		l.add("basic,longTiles,heavy", causalCase(rig.TightHeads(2, 64), Jagged(10, 2048)...).withTimes(bias).checking(50))
		l.add("pitfall,70000x2,heavy", causalCase(rig.TightHeads(1, 8), slices.Repeat([]int{2}, 70000)...).withTimes(bias).checking(2000))
		for _, length := range []int{33728, 65536} {
			c := causalCase(rig.TightHeads(2, 64), length).withTimes(bias).checking(48)
			l.AddLarge(fmt.Sprintf("L%d,heavy,%v", length, c), func(r *rig.Rig) { linearMemory(c, func(r *rig.Rig) { l.run(c, r) }, r) })
		}
	}
	for _, size := range []int{128, 256} {
		l.add(fmt.Sprintf("size%d,manyTiles,heavy", size), causalCase(rig.TightHeads(2, size), Jagged(24, 500)...).checking(60))
	}
	l.add("mask,manyTiles,heavy", causalCase(rig.TightHeads(4, 32), Jagged(40, 600)...).withMask(masking{causal: true, contexts: 5, targets: 150}).checking(200))
	huge := causalCase(rig.TightHeads(16, 64), slices.Repeat([]int{70}, 30000)...).checking(100) // more than 2³¹ elements
	l.AddLarge("30000x70,heavy,"+huge.String(), func(r *rig.Rig) { l.run(huge, r) })
}
