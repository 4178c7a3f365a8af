package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/recipe"
)

// The limits of a Config, besides those of the kernels.
const (
	maxMaxLen      = 1 << 16
	maxFeedForward = 1 << 15
	maxNegatives   = 1 << 14
	maxBatch       = 1 << 16
	maxEpochs      = 1_000_000
	maxRate        = 10
	maxAccumulate  = 1 << 12
	maxWarmup      = 1 << 24 // the whole numbers that a float32 holds
	maxClip        = 1e9
)

// Validate returns a [*FieldError] for the first field that is out of range.
func (c Config) Validate() error {
	if c.Auto { // any valid choice will do
		c.Dim, c.Blocks, c.Heads = cmp.Or(c.Dim, 64), cmp.Or(c.Blocks, len(c.shape().Kinds())), cmp.Or(c.Heads, max(c.KeyHeads, 1))
		c.MaxLen, c.Negatives, c.Batch = cmp.Or(c.MaxLen, 1), cmp.Or(c.Negatives, 1), cmp.Or(c.Batch, 1)
		c.Dropout = max(c.Dropout, 0)
	}
	shape := c.shape()
	for _, kind := range shape.Kinds() {
		if known := arch.KnownKinds(); !slices.Contains(known, kind) {
			return fieldf("architecture", "this program has no kind of block %.60q, only %s. Join several by +, or name ranker alone; a kind of one's own needs model.RegisterBlock",
				kind, strings.Join(known, ", "))
		}
	}
	hasOwnKind := slices.ContainsFunc(shape.Kinds(), func(kind string) bool { return !arch.IsBuiltIn(kind) })
	leastNegatives, mostNegatives := 1, maxNegatives
	if c.Architecture == arch.Ranker {
		leastNegatives, mostNegatives = 0, features.MaxSampled
	}
	for _, count := range []struct {
		field              string
		value, least, most int
	}{
		{"dim", c.Dim, 2, kernels.MaxRowWidth},
		{"blocks", c.Blocks, 1, arch.MaxBlocks},
		{"heads", c.Heads, 1, kernels.MaxRowWidth / kernels.Align},
		{"head_size", c.HeadSize, 0, kernels.MaxHeadSize},
		{"max_len", c.MaxLen, 1, maxMaxLen},
		{"window_slack", c.WindowSlack, 0, maxMaxLen / 2},
		{"key_heads", c.KeyHeads, 0, c.Heads},
		{"feed_forward", c.FeedForward, 0, maxFeedForward},
		{"negatives", c.Negatives, leastNegatives, mostNegatives},
		{"batch", c.Batch, 1, maxBatch},
		{"epochs", c.Epochs, 0, maxEpochs},
	} {
		if count.value < count.least || count.value > count.most {
			return fieldf(count.field, "%d is not from %d to %d", count.value, count.least, count.most)
		}
	}
	// Each test is negated so that NaN fails it.
	switch heads := layers.PaddedHeads(c.Heads, shape.Resolved().HeadSize); {
	case len(shape.Kinds()) > c.Blocks:
		return fieldf("blocks", "%d is fewer than the %d that the architecture lists", c.Blocks, len(shape.Kinds()))
	case c.KeyHeads != 0 && !hasOwnKind && !shape.Has(arch.Transformer):
		return fieldf("key_heads", "only transformer blocks share keys among heads, and the architecture has none")
	case c.KeyHeads != 0 && c.Heads%c.KeyHeads != 0:
		return fieldf("key_heads", "%d does not divide the %d heads", c.KeyHeads, c.Heads)
	case c.FeedForward != 0 && !hasOwnKind && !shape.Has(arch.Transformer) && !shape.Has(arch.SASRec) && c.Architecture != arch.Ranker:
		return fieldf("feed_forward", "only sasrec and transformer blocks have one, and the architecture has neither")
	case heads.Cols() > kernels.MaxRowWidth:
		return fieldf("heads", "%d heads of %d take %d columns, and the limit is %d", heads.Count, heads.Size, heads.Cols(), kernels.MaxRowWidth)
	case !(c.Dropout >= 0 && c.Dropout < 1):
		return fieldf("dropout", "%v is not at least 0 and below 1", c.Dropout)
	case !(c.Temperature >= 1e-4 && c.Temperature <= 100):
		return fieldf("temperature", "%v is not from 0.0001 to 100", c.Temperature)
	case !(c.Rate > 0 && c.Rate <= maxRate):
		return fieldf("rate", "%v is not above 0 and at most %d", c.Rate, maxRate)
	case !(c.WeightDecay >= 0 && c.WeightDecay <= 10):
		return fieldf("weight_decay", "%v is not from 0 to 10", c.WeightDecay)
	}
	return cmp.Or(c.validateTasks(), c.validateRecipe())
}

func (c Config) validateRecipe() error {
	for _, choice := range []struct {
		field, value string
		words        []string
	}{
		{"loss", c.Loss, []string{"sampled", recipe.FullLoss, recipe.InBatchLoss}},
		{"predict", c.Predict, []string{"event", recipe.PredictBasket, recipe.PredictNew}},
		{"windows", c.Windows, []string{"last", recipe.AllWindows}},
		{"schedule", c.Schedule, []string{"constant", recipe.CosineSchedule, recipe.LinearSchedule}},
		{"table_optimizer", c.TableOptimizer, []string{"adamw", recipe.Adagrad}},
	} {
		if choice.value != "" && !slices.Contains(choice.words, choice.value) {
			return fieldf(choice.field, "%.40q is not one of: %s", choice.value, strings.Join(choice.words, ", "))
		}
	}
	for _, number := range []struct {
		field       string
		value, most float64
	}{
		{"warmup", float64(c.Warmup), maxWarmup},
		{"clip", float64(c.Clip), maxClip},
		{"accumulate", float64(c.Accumulate), maxAccumulate},
		{"table_rate", float64(c.TableRate), maxRate},
		{"id_dropout", float64(c.IDDropout), 1},
		{"patience", float64(c.Patience), maxEpochs},
	} {
		if !(number.value >= 0 && number.value <= number.most) {
			return fieldf(number.field, "%.7g is not from 0 to %.0f", number.value, number.most)
		}
	}
	switch {
	case c.Warmup > 1 && c.Warmup != float32(int(c.Warmup)):
		return fieldf("warmup", "%v is neither a whole number of steps nor a share below 1", c.Warmup)
	case c.IDDropout == 1:
		return fieldf("id_dropout", "1 would leave nothing of the ids: it must be below that")
	case c.Loss == recipe.FullLoss && c.TableOptimizer == recipe.Adagrad:
		return fieldf("loss", "the full softmax changes every item in every step, so it does not go with the sparse optimiser adagrad")
	}
	return nil
}

func (c Config) validateTasks() error {
	if c.Architecture != arch.Ranker {
		if c.Tasks != "" {
			return fieldf("tasks", "only a ranker has them: use the preset ranker")
		}
		if c.Context != "" {
			return fieldf("context", "only a ranker reads it: use the preset ranker")
		}
		if c.TargetAction != "" && strings.Trim(c.TargetAction, ", \t") == "" {
			return fieldf("target_action", "%.40q names no action; give some, such as purchase,cart, or all", c.TargetAction)
		}
		return nil
	}
	tasks, err := features.ParseTasks(c.Tasks)
	contexts := slices.Sorted(slices.Values(features.ParseContexts(c.Context)))
	switch {
	case err != nil:
		return fieldf("tasks", "%v", err)
	case len(contexts) > features.MaxContexts || len(slices.Compact(slices.Clone(contexts))) < len(contexts):
		return fieldf("context", "%.60q is not a list of at most %d different columns", c.Context, features.MaxContexts)
	case slices.ContainsFunc(tasks, func(task features.Task) bool { return slices.Contains(contexts, task.Column) }):
		return fieldf("context", "a task predicts one of these columns, so a candidate would see its own label")
	case c.Blend:
		return fieldf("blend", "a ranker's scores are its tasks' predictions, and take none")
	case c.Auto:
		return fieldf("auto", "it is for retrieval models: use the preset ranker")
	case c.Loss != "":
		return fieldf("loss", "a ranker's loss follows from its tasks")
	case c.TargetAction != "":
		return fieldf("target_action", "a ranker predicts its tasks, such as Config.Tasks=wanted=%.40s", c.TargetAction)
	case c.Predict != "":
		return fieldf("predict", "a ranker predicts its tasks")
	}
	return nil
}
