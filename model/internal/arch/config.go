// Package arch holds the model architectures and their configuration.
package arch

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
)

// Config is a model's shape and how it is trained.
type Config struct {
	Architecture string `json:"architecture"` // "hstu", "sasrec", "stu", "transformer", several of them joined by "+", or "ranker"
	Dim          int    `json:"dim"`
	Blocks       int    `json:"blocks"`
	Heads        int    `json:"heads"`
	HeadSize     int    `json:"head_size"` // 0 is Dim / Heads, rounded up, and at most 64 except in SASRec
	MaxLen       int    `json:"max_len"`   // the newest so many events of a history are read

	// KeyHeads is how many heads a transformer's keys and values have. It divides Heads; 0 is Heads.
	KeyHeads int `json:"key_heads,omitempty"`
	// FeedForward is the hidden width of SASRec and transformer blocks. 0 is Dim in SASRec,
	// and 8/3 of it, rounded up to a multiple of 16, where there are transformer blocks.
	// In a ranker it is the hidden width of the head, by default twice Dim.
	FeedForward int `json:"feed_forward,omitempty"`

	// Tasks are a ranker's, separated by ";". "liked=8,9,10" is true for those actions,
	// "stars" predicts the action as a number, and "watched:seconds" the column seconds.
	Tasks string `json:"tasks,omitempty"`
	// Context names the log's columns, separated by ",", whose values a ranker's requests may give.
	Context string `json:"context,omitempty"`

	Dropout     float32 `json:"dropout"`
	Temperature float32 `json:"temperature"` // divides the scores in the loss
	Negatives   int     `json:"negatives"`   // drawn for each event; a ranker may have none
	Batch       int     `json:"batch"`       // users in a step
	Epochs      int     `json:"epochs"`
	Rate        float32 `json:"rate"` // AdamW's learning rate
	WeightDecay float32 `json:"weight_decay"`
	Seed        uint64  `json:"seed"`
	Recipe
}

// The limits of a Config, besides those of the kernels.
const (
	maxBlocks      = 256
	maxMaxLen      = 1 << 16
	maxFeedForward = 1 << 15
	maxNegatives   = 1 << 14
	maxBatch       = 1 << 16
	maxEpochs      = 1_000_000
	maxRate        = 10
)

// maxDefaultHeadSize keeps attention cheap in a wide model, unless larger heads are asked for.
const maxDefaultHeadSize = 64

// Validate returns a [*FieldError] for the first field that is out of range.
func (c Config) Validate() error {
	if slices.ContainsFunc(kindsOf(c), func(kind string) bool { return blockKinds[kind] == nil }) {
		known := strings.Join(slices.Sorted(maps.Keys(blockKinds)), ", ")
		return Fieldf("architecture", "%.60q is not one of: %s; several of them joined by +; or ranker", c.Architecture, known)
	}
	leastNegatives, mostNegatives := 1, maxNegatives
	if c.Architecture == Ranker {
		leastNegatives, mostNegatives = 0, maxSampled
	}
	for _, count := range []struct {
		field              string
		value, least, most int
	}{
		{"dim", c.Dim, 2, kernels.MaxRowWidth},
		{"blocks", c.Blocks, 1, maxBlocks},
		{"heads", c.Heads, 1, kernels.MaxRowWidth / kernels.Align},
		{"head_size", c.HeadSize, 0, kernels.MaxHeadSize},
		{"max_len", c.MaxLen, 1, maxMaxLen},
		{"key_heads", c.KeyHeads, 0, c.Heads},
		{"feed_forward", c.FeedForward, 0, maxFeedForward},
		{"negatives", c.Negatives, leastNegatives, mostNegatives},
		{"batch", c.Batch, 1, maxBatch},
		{"epochs", c.Epochs, 1, maxEpochs},
	} {
		if count.value < count.least || count.value > count.most {
			return Fieldf(count.field, "%d is not from %d to %d", count.value, count.least, count.most)
		}
	}
	// Each test is negated so that NaN fails it.
	switch heads := layers.PaddedHeads(c.Heads, Resolved(c).HeadSize); {
	case len(kindsOf(c)) > c.Blocks:
		return Fieldf("blocks", "%d is fewer than the %d that the architecture lists", c.Blocks, len(kindsOf(c)))
	case c.KeyHeads != 0 && !hasBlock(c, Transformer):
		return Fieldf("key_heads", "only transformer blocks share keys among heads, and the architecture has none")
	case c.KeyHeads != 0 && c.Heads%c.KeyHeads != 0:
		return Fieldf("key_heads", "%d does not divide the %d heads", c.KeyHeads, c.Heads)
	case c.FeedForward != 0 && !hasBlock(c, Transformer) && !hasBlock(c, SASRec) && c.Architecture != Ranker:
		return Fieldf("feed_forward", "only sasrec and transformer blocks have one, and the architecture has neither")
	case heads.Cols() > kernels.MaxRowWidth:
		return Fieldf("heads", "%d heads of %d take %d columns, and the limit is %d", heads.Count, heads.Size, heads.Cols(), kernels.MaxRowWidth)
	case !(c.Dropout >= 0 && c.Dropout < 1):
		return Fieldf("dropout", "%v is not at least 0 and below 1", c.Dropout)
	case !(c.Temperature >= 1e-4 && c.Temperature <= 100):
		return Fieldf("temperature", "%v is not from 0.0001 to 100", c.Temperature)
	case !(c.Rate > 0 && c.Rate <= maxRate):
		return Fieldf("rate", "%v is not above 0 and at most %d", c.Rate, maxRate)
	case !(c.WeightDecay >= 0 && c.WeightDecay <= 10):
		return Fieldf("weight_decay", "%v is not from 0 to 10", c.WeightDecay)
	}
	return cmp.Or(c.validateSignals(), c.validateRecipe())
}

// Resolved returns a valid c with its defaults filled in, as a file keeps it.
func Resolved(c Config) Config {
	largestHead := maxDefaultHeadSize
	if hasBlock(c, Transformer) {
		const unit = 16 // so that FP8 rows need no repacking
		c.KeyHeads, c.FeedForward = cmp.Or(c.KeyHeads, c.Heads), cmp.Or(c.FeedForward, (8*c.Dim+3*unit-1)/(3*unit)*unit)
	}
	if hasBlock(c, SASRec) {
		largestHead, c.FeedForward = kernels.MaxHeadSize, cmp.Or(c.FeedForward, c.Dim)
	}
	if c.Architecture == Ranker {
		c.FeedForward = cmp.Or(c.FeedForward, 2*c.Dim)
	}
	c.HeadSize = cmp.Or(c.HeadSize, min((c.Dim+c.Heads-1)/c.Heads, largestHead))
	return c
}
