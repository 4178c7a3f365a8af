// Package attention holds the cases of HSTU and softmax attention, their schedules and the KV cache.
package attention

import (
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "Schedule", Cases: func(l *rig.List) { l.Add("append", schedulesAppend) }},
		{Name: "HSTU", Cases: func(l *rig.List) { attentionCases(attentionList{l, false}) }},
		{Name: "HSTUBackward", Cases: func(l *rig.List) { attentionCases(attentionList{l, true}) }},
		{Name: "SDPA", Cases: func(l *rig.List) { sdpaCases(sdpaList{attentionList{l, false}}) }},
		{Name: "SDPABackward", Cases: func(l *rig.List) { sdpaCases(sdpaList{attentionList{l, true}}) }},
		{Name: "WriteCache", Cases: writeCacheCases},
		{Name: "InvalidHSTU", Cases: invalidHSTUCases},
		{Name: "InvalidSDPA", Cases: invalidSDPACases},
	},
	Deterministic: deterministicCases,
}
