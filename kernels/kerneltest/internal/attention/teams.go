package attention

import "github.com/transducer/transducer/kernels/kerneltest/internal/rig"

// teamCases are for jobs of two and three tiles: teams that lack members, steps that are hidden
// from some members, and a number of heads that leaves a short lap.
func teamCases() (cases []attentionCase) {
	for _, size := range []int{24, 64, 104} {
		one := rig.TightHeads(1, size)
		half := causalCase(one, 330, 0, 130)
		half.f16 = true
		cases = append(cases,
			causalCase(one, 191, 192, 193, 257, 449).checking(60),
			causalCase(one, 520, 70).withMask(masking{window: window(30, 10)}).checking(60),
			causalCase(one, 480, 9).withMask(masking{spans: 2, spanStyle: tiledSpans}).checking(60),
			causalCase(one, 640, 9).withMask(masking{spans: 1, spanStyle: stripedSpans}).checking(60),
			causalCase(one, 390, 3, 200).withKeys(70, 450, 330).withMask(masking{}).checking(60),
			causalCase(rig.TightHeads(7, size), 200, 70).checking(40),
			half.checking(60),
		)
	}
	return cases
}

// longCases are long enough for a whole card to split their jobs, and to leave the choice of backward pass to the batch.
func longCases() (cases []attentionCase) {
	for _, size := range []int{32, 64, 128, 256} {
		c := causalCase(rig.TightHeads(1, size), 4100).checking(30)
		cases = append(cases, c, c.withMask(masking{causal: true, window: window(100, 0)}))
	}
	return cases
}

// wholeCases are for workers that take whole sequences: sums of dQ in every place, tiles that meet nothing, an odd
// number of heads, and sequences that are too long beside others that are not.
func wholeCases() (cases []attentionCase) {
	for _, size := range []int{24, 64} {
		odd := rig.TightHeads(3, size)
		unused := causalCase(odd, 600, 130, 0, 513, 64, 7).checking(60)
		unused.slack = 150
		cases = append(cases,
			unused,
			causalCase(odd, 256, 193, 1, 40).withMask(masking{}).checking(60),
			causalCase(odd, 512, 449, 20).withMask(masking{causal: true, window: window(30, 0)}).checking(60),
			causalCase(odd, 500, 3, 200).withKeys(70, 450, 0).checking(60),
			causalCase(odd, 700, 300, 90, 9).withMask(masking{causal: true, contexts: 5, targets: 100}).checking(60),
		)
	}
	return cases
}

func (l attentionList) teams() {
	if l.backward {
		for _, c := range wholeCases() {
			l.add("wholes", c, rig.Replayed)
			l.add("wholes", c.withTimes(sortedTimes))
		}
		l.add("wholes,heavy", causalCase(rig.TightHeads(1, 8), Jagged(400, 512)...).withTimes(sortedTimes).checking(200))
		// As many heads as may add to one bf16 tile of the bias's gradient.
		l.add("teams", causalCase(rig.TightHeads(16, 8), 200, 70).withTimes(sortedTimes))
	}
	for _, c := range teamCases() {
		l.add("teams", c)
		if l.backward && !c.f16 && c.heads.Size <= 64 { // which may take tiles of the bias
			l.add("teams", c.withTimes(sortedTimes))
		}
	}
	for _, c := range longCases() {
		l.add("teams,heavy", c, rig.Replayed)
	}
}

func (l sdpaList) teams() {
	if l.backward {
		for i, c := range wholeCases() {
			l.add("wholes", c.softmax().withDropout(0.2*float32(i%2)))
		}
	}
	for _, c := range teamCases() {
		l.add("teams", c.softmax())
	}
	for _, c := range longCases() {
		l.add("teams,heavy", c.softmax(), rig.Replayed)
	}
	for _, size := range []int{32, 64} {
		c := causalCase(rig.TightHeads(4, size), 330, 70).withKeyHeads(2).checking(60).softmax()
		c.frozen = l.backward // or there would be no single pass
		l.add("teams", c.withBias("1HQK", maskingBias).withVisible("B11K").withDropout(0.2))
	}
}
