package attention

import (
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

func deterministicCases(l *rig.List) {
	attention := causalCase(rig.TightHeads(4, 32), 400, 70, 333, 1, 190, 257).checking(40)
	attention.dead = 0 // dead rows may be written with anything
	wide, targets := attention, attention.withMask(masking{causal: true, contexts: 5, targets: 100})
	wide.heads = rig.TightHeads(1, 128)
	short := causalCase(rig.TightHeads(4, 32), 200, 70, 130, 1, 190).checking(40)
	short.dead = 0
	for _, c := range []attentionCase{
		attention, wide, targets, attention.withTimes(sortedTimes), short.withDense(1), short.withDense(4).withTimes(sortedTimes),
	} {
		l.Add("HSTUBackward,"+c.String(), c.backward)
	}
	deterministicSDPACases(l)
}

// deterministicSDPACases have sums over tiles, over grouped heads, and over all that shares a bias.
func deterministicSDPACases(l *rig.List) {
	long, short := causalCase(rig.TightHeads(4, 32), 400, 70, 333, 1, 190).checking(40), causalCase(rig.TightHeads(4, 16), 200, 70, 130, 1)
	long.dead, short.dead = 0, 0 // dead rows may be written with anything
	wide := long.withMask(masking{})
	wide.heads, wide.lengths = rig.TightHeads(1, 128), long.lengths[:2]
	for _, c := range []sdpaCase{
		long.softmax(), wide.softmax(), long.withKeyHeads(1).softmax().withDropout(0.2),
		short.softmax().withBias("11QK", ""), short.withKeyHeads(2).softmax().withBias("1H1K", ""),
	} {
		l.Add("SDPABackward,"+c.String(), c.backward)
	}
}
