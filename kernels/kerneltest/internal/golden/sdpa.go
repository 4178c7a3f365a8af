package golden

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// SDPANames are those that [LoadSDPA] takes.
var SDPANames = []string{"sdpa_causal", "sdpa_bias", "sdpa_bool_mask", "sdpa_grouped_query", "sdpa_value_dim"}

// SDPA is one problem of softmax attention with its results. Its inputs are exact in bf16.
type SDPA struct {
	reference.SDPA
	DOut, Out reference.Matrix
	Gradients reference.SDPAGradients
}

// LoadSDPA reads one file, and packs its dense batch end to end.
func LoadSDPA(name string) (*SDPA, error) {
	f, err := loadAttentionFile(name)
	if err != nil {
		return nil, err
	}
	causal := f.metadata["is_causal"] == "true"
	return &SDPA{
		SDPA: reference.SDPA{
			Q: f.packed("q"), K: f.packed("k"), V: f.packed("v"), Heads: f.shapes["q"][1], KeyHeads: f.shapes["k"][1],
			Batch: kernels.Batch{Queries: f.slots("q"), Keys: f.slots("k"), Mask: kernels.Mask{Causal: causal, TopLeft: causal}},
			Scale: f.setting("scale"), Bias: f.broadcast("bias"), Visible: f.broadcast("mask"),
		},
		DOut: f.packed("dout"), Out: f.packed("out"),
		Gradients: reference.SDPAGradients{DQ: f.packed("dq"), DK: f.packed("dk"), DV: f.packed("dv"), DBias: f.tensors["dbias"]},
	}, nil
}

// packed turns [sequences, heads, length, size] into [sequences × length, heads × size].
func (f file) packed(name string) reference.Matrix {
	shape := f.shapes[name]
	heads, length, size := shape[1], shape[2], shape[3]
	return reference.Generate(shape[0]*length, heads*size, func(row, col int) float64 {
		return f.tensors[name].At((row/length*heads+col/size)*length+row%length, col%size)
	})
}

func (f file) slots(name string) (slots kernels.Slots) {
	for sequence := range f.shapes[name][0] + 1 {
		slots.Offsets = append(slots.Offsets, int32(sequence*f.shapes[name][2]))
	}
	return slots
}

func (f file) broadcast(name string) reference.Broadcast {
	shape := f.shapes[name]
	if shape == nil {
		return reference.Broadcast{}
	}
	return reference.Broadcast{Values: f.tensors[name], Sequences: shape[0], Heads: shape[1], Queries: shape[2]}
}
