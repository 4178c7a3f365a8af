package arch

import (
	"strings"

	"github.com/transducer/transducer/layers"
)

// Keys of the checkpoints of Meta's generative-recommenders, without "module.".
const (
	MetaItems     = "_embedding_module._item_emb.weight"
	MetaPositions = "_input_features_preproc._pos_emb.weight"
)

// metaKeys gives, for each architecture, the key of a block's parameter. # is the block's number.
var metaKeys = map[string]map[string]string{
	HSTU: {
		"uvqk.weight":   "_hstu._attention_layers.#._uvqk",
		"position_bias": "_hstu._attention_layers.#._rel_attn_bias._pos_w",
		"time_bias":     "_hstu._attention_layers.#._rel_attn_bias._ts_w",
		"output.weight": "_hstu._attention_layers.#._o.weight",
		"output.bias":   "_hstu._attention_layers.#._o.bias",
	},
	SASRec: {
		"query.weight":  "attention_layers.#.in_proj_weight",
		"query.bias":    "attention_layers.#.in_proj_bias",
		"kv.weight":     "attention_layers.#.in_proj_weight",
		"kv.bias":       "attention_layers.#.in_proj_bias",
		"output.weight": "attention_layers.#.out_proj.weight",
		"output.bias":   "attention_layers.#.out_proj.bias",
		"up.weight":     "forward_layers.#._conv1d.0.weight",
		"up.bias":       "forward_layers.#._conv1d.0.bias",
		"down.weight":   "forward_layers.#._conv1d.3.weight",
		"down.bias":     "forward_layers.#._conv1d.3.bias",
	},
}

// MetaKey is the key of one of a block's parameters, such as "output.weight", in a checkpoint of HSTU or SASRec.
func MetaKey(architecture, block, name string) string {
	return strings.Replace(metaKeys[architecture][name], "#", block, 1)
}

// MetaTensor is the tensor of a checkpoint that holds a parameter.
type MetaTensor struct {
	Key   string
	Shape []int

	first, length int // of the parameter's values
	transposed    bool
}

// InMeta says where a checkpoint keeps a parameter of an HSTU or a SASRec.
func InMeta(s Shape, p *layers.Param) MetaTensor {
	m := MetaTensor{Shape: p.Shape(), length: p.Len()}
	inBlock, found := strings.CutPrefix(p.Name, "blocks.")
	if !found {
		m.Key = map[string]string{"items.weight": MetaItems, "positions.weight": MetaPositions}[p.Name]
		return m
	}
	block, name, _ := strings.Cut(inBlock, ".")
	m.Key = MetaKey(s.Architecture, block, name)
	switch name {
	case "uvqk.weight":
		m.Shape[0], m.Shape[1], m.transposed = m.Shape[1], m.Shape[0], true
	case "query.weight", "query.bias":
		m.Shape[0] *= 3
	case "kv.weight", "kv.bias":
		m.Shape[0], m.first = m.Shape[0]/2*3, m.length/2
	case "up.weight", "down.weight": // convolutions of width 1
		m.Shape = append(m.Shape, 1)
	}
	return m
}

// Extract returns the parameter's values from those of the tensor.
func (m MetaTensor) Extract(values []float32) []float32 {
	if !m.transposed {
		return values[m.first:][:m.length]
	}
	rows, cols, transposed := m.Shape[0], m.Shape[1], make([]float32, len(values))
	for i, value := range values {
		transposed[i%cols*rows+i/cols] = value
	}
	return transposed
}
