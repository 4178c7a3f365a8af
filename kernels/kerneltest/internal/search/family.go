// Package search holds the cases of top-k and rank over a catalogue.
package search

import (
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "TopK", Cases: func(l *rig.List) { searchCases(l, searchCase.topK) }},
		{Name: "Rank", Cases: func(l *rig.List) {
			searchCases(l, searchCase.rank)
			agreementCases(l)
		}},
	},
}
