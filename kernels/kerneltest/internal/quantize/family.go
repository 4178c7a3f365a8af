// Package quantize holds the cases of the conversions to FP8.
package quantize

import (
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "Quantize", Cases: quantizeCases},
		{Name: "QuantizeHeads", Cases: quantizeHeadsCases},
	},
}
