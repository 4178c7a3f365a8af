// Package elementwise holds the cases of the operations on single elements and rows, and of the dense optimiser.
package elementwise

import (
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "Copy", Cases: copyCases},
		{Name: "Add", Cases: addCases},
		{Name: "ColumnSum", Cases: columnSumCases},
		{Name: "Activate", Cases: func(l *rig.List) { activateCases(l, activateCase.forward) }},
		{Name: "ActivateBackward", Cases: func(l *rig.List) { activateCases(l, activateCase.backward) }},
		{Name: "SiLUBackward", Cases: siluBackwardCases},
		{Name: "Rotate", Cases: rotateCases},
		{Name: "Zero", Cases: func(l *rig.List) { rescaleCases(l, 0) }},
		{Name: "Scale", Cases: func(l *rig.List) { rescaleCases(l, 0.375) }},
		{Name: "ClipGradients", Cases: clipCases},
		{Name: "AdamW", Cases: adamWCases},
	},
	Deterministic: func(l *rig.List) {
		l.Add("ColumnSum", func(r *rig.Rig) { runColumnSum(r, rig.Shape{Rows: rig.Whole(30000), Cols: 72}) })
	},
}
