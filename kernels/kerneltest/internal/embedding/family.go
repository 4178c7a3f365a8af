// Package embedding holds the cases of embedding lookups, and of the sparse updates of their tables.
package embedding

import (
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "Embed", Cases: func(l *rig.List) { embedCases(l, embedCase.forward) }},
		{Name: "EmbedBackward", Cases: func(l *rig.List) { embedCases(l, embedCase.backward) }},
		{Name: "EmbedBags", Cases: func(l *rig.List) {
			bagsCases(l, bagsCase.forward)
			l.Add("refusals", invalidBags)
		}},
		{Name: "EmbedBagsBackward", Cases: func(l *rig.List) { bagsCases(l, bagsCase.backward) }},
		{Name: "DrawRows", Cases: drawCases},
		{Name: "ClaimRows", Cases: claimCases},
		{Name: "GatherRows", Cases: func(l *rig.List) { sparseCases(l, sparseCase.gather) }},
		{Name: "AddRows", Cases: func(l *rig.List) { sparseCases(l, sparseCase.add) }},
		{Name: "RowAdagrad", Cases: func(l *rig.List) { sparseCases(l, sparseCase.adagrad) }},
	},
	Deterministic: func(l *rig.List) {
		l.Add("EmbedBackward", embedCase{Shape: rig.Shape{Rows: rig.Whole(8000), Cols: 64}, items: 37, positions: true, dropout: true}.backward)
		l.Add("EmbedBagsBackward", bagsCase{Shape: rig.Shape{Rows: rig.Whole(8000), Cols: 50}, features: 37, longest: 6, listed: true, dropout: true}.backward)
	},
}
