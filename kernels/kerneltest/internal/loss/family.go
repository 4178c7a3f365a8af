// Package loss holds the cases of the losses, and of negative sampling.
package loss

import (
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "SampleNegatives", Cases: negativesCases},
		{Name: "SampledSoftmax", Cases: func(l *rig.List) { softmaxCases(l, softmaxCase.forward) }},
		{Name: "SampledSoftmaxBackward", Cases: func(l *rig.List) { softmaxCases(l, softmaxCase.backward) }},
		{Name: "ExpandRows", Cases: factorsCases},
		{Name: "CrossEntropy", Cases: crossEntropyCases},
		{Name: "TaskLoss", Cases: taskLossCases},
	},
	Deterministic: func(l *rig.List) {
		l.Add("SampledSoftmax", softmaxCase{Shape: rig.Shape{Rows: rig.Whole(300), Cols: 50}, items: 500, negatives: 70, temperature: 0.05}.forward)
		l.Add("SampledSoftmaxBackward", softmaxCase{Shape: rig.Shape{Rows: rig.Whole(1500), Cols: 64}, items: 50, negatives: 32, temperature: 0.05}.backward)
	},
}
