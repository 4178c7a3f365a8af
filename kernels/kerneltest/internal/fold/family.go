// Package fold holds the cases of pairs of links that are too wide for a chain.
package fold

import (
	"fmt"

	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "FoldedNorm", Cases: normCases},
		{Name: "FoldedGate", Cases: gateCases},
		{Name: "FoldedAttention", Cases: attentionCases},
		{Name: "FoldedNormBackward", Cases: backwardCases},
		{Name: "FoldedBiasGradient", Cases: biasCases},
	},
	Deterministic: func(l *rig.List) {
		l.Add("FoldedBiasGradient", biasCase{rig.Whole(2000), 264, 264}.run)
		for _, c := range []normCase{{width: 512}, {width: 512, fp8: true}, {width: 128, gate: true}, {width: 256, gate: true, fp8: true}} {
			c.rows, c.n, c.affine = rig.Whole(1100), 264, true
			l.Add(fmt.Sprint("FoldedNorm,", c), c.run)
		}
		l.Add("FoldedNormBackward", backwardCase{normCase{rows: rig.Whole(1100), width: 320, n: 72, affine: true, shift: true, added: true}}.run)
		l.Add("FoldedGateBackward", backwardCase{normCase{rows: rig.Whole(2000), width: 64, n: 264, affine: true, shift: true, gate: true}}.run)
	},
}
