package arch

import (
	"strings"

	"github.com/transducer/transducer/layers"
)

// Keys of the checkpoints of Meta's generative-recommenders, without "module.".
const (
	MetaItems        = "_embedding_module._item_emb.weight"
	MetaPositions    = "_input_features_preproc._pos_emb.weight"
	MetaBlocks       = "_hstu._attention_layers."
	MetaUVQK         = "._uvqk"
	MetaOutputWeight = "._o.weight"
)

var toMeta = strings.NewReplacer(
	"items.weight", MetaItems,
	"positions.weight", MetaPositions,
	"blocks.", MetaBlocks,
	".uvqk.weight", MetaUVQK,
	".output.weight", MetaOutputWeight,
	".output.bias", "._o.bias",
	".position_bias", "._rel_attn_bias._pos_w",
	".time_bias", "._rel_attn_bias._ts_w",
)

// MetaKey is a parameter's key in Meta's checkpoints, and whether they hold it as [in, out].
func MetaKey(p *layers.Param) (key string, transposed bool) {
	key = toMeta.Replace(p.Name)
	return key, strings.HasSuffix(key, MetaUVQK)
}

// Transpose returns the transpose of a row-major matrix with the given number of rows.
func Transpose(values []float32, rows int) []float32 {
	cols, transposed := len(values)/rows, make([]float32, len(values))
	for i, value := range values {
		transposed[i%cols*rows+i/cols] = value
	}
	return transposed
}
