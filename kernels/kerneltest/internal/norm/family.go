// Package norm holds the cases of the norms.
package norm

import (
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "Norm", Cases: normCases},
		{Name: "NormBackward", Cases: normBackwardCases},
		{Name: "AffineNorm", Cases: affineNormCases},
		{Name: "AffineNormBackward", Cases: affineNormBackwardCases},
	},
	Deterministic: func(l *rig.List) {
		l.Add("AffineNormBackward", affineCase{normCase{Shape: rig.Shape{Rows: rig.Whole(4000), Cols: 72}, gate: true}, false, true}.backward)
	},
}
