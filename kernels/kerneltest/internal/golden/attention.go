package golden

import (
	"cmp"
	"embed"
	"slices"
	"strconv"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

//go:embed testdata/hstu_*.safetensors testdata/meta_*.safetensors testdata/sdpa_*.safetensors
var attentionFiles embed.FS

// AttentionNames are those that [LoadAttention] takes.
var AttentionNames = []string{
	"hstu_causal", "hstu_no_mask", "hstu_window", "hstu_contexts_targets_groups", "hstu_arbitrary_mask",
	"hstu_delta_q", "hstu_delta_q_head_bias", "hstu_shared_bias", "meta_window_contexts_targets",
}

// Attention is one problem with its results. Its inputs are exact in bf16.
type Attention struct {
	reference.HSTU
	DOut, Out reference.Matrix
	Gradients reference.HSTUGradients
}

// LoadAttention reads one file, and puts its settings in the terms of package kernels.
func LoadAttention(name string) (*Attention, error) {
	f, err := loadAttentionFile(name)
	if err != nil {
		return nil, err
	}
	t := f.tensors
	a := &Attention{DOut: t["dout"], Out: t["out"], Gradients: reference.HSTUGradients{DQ: t["dq"], DK: t["dk"], DV: t["dv"], DDenseBias: t["dbias"]}}
	a.HSTU = reference.HSTU{
		Q: t["q"], K: t["k"], V: t["v"], Heads: f.shapes["q"][1],
		Alpha: f.setting("alpha"), Scale: 1 / cmp.Or(f.setting("scaling_seqlen"), f.setting("max_seq_len")),
		Batch: kernels.Batch{Queries: kernels.Slots{Offsets: f.list("q_offsets")}, Keys: kernels.Slots{Offsets: f.list("k_offsets")}, Mask: f.mask()},
	}
	if bias := t["bias"]; bias.Present() {
		a.DenseBias = reference.DenseBias{Values: bias, Heads: f.shapes["bias"][1]}
	}
	return a, nil
}

func loadAttentionFile(name string) (file, error) {
	data, err := attentionFiles.ReadFile("testdata/" + name + ".safetensors")
	if err != nil {
		return file{}, err
	}
	return parse(data)
}

func (f file) mask() kernels.Mask {
	m := kernels.Mask{Contexts: f.list("num_contexts"), Targets: f.list("num_targets")}
	if steps := f.setting("max_attn_len"); steps > 0 {
		m.Causal, m.Lookback = true, &kernels.Lookback{Steps: int(steps)}
		m.Contexts = slices.Repeat([]int32{int32(f.setting("contextual_seq_len"))}, len(m.Targets))
		return m
	}
	m.Window = &kernels.Window{Before: int(f.setting("window_left")), After: int(f.setting("window_right"))}
	if m.Targets != nil {
		m.TargetGroup = int(f.setting("target_group_size"))
	}
	ends := f.tensors["func"]
	for query := range ends.Cols {
		m.Spans = append(m.Spans, kernels.Span{End: int32(ends.At(0, query))}, kernels.Span{Start: int32(ends.At(1, query)), End: int32(ends.At(2, query))})
	}
	return m
}

// setting is 0 if the file lacks it.
func (f file) setting(name string) float64 {
	value, _ := strconv.ParseFloat(f.metadata[name], 64)
	return value
}

func (f file) list(name string) (list []int32) {
	for _, value := range f.tensors[name].Data {
		list = append(list, int32(value))
	}
	return list
}
