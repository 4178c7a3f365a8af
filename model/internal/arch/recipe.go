package arch

import (
	"slices"
	"strings"
)

// Recipe is the part of a [Config] that departs from the paper's training. The zero Recipe is the paper's.
type Recipe struct {
	Loss    string `json:"loss,omitempty"`    // "sampled" (the default), "full" or "in-batch"
	Predict string `json:"predict,omitempty"` // the next "event" (the default), one of the next "basket", or one of those that is "new" to the user
	Windows string `json:"windows,omitempty"` // of a long history: the "last" (the default) or "all"

	Schedule string `json:"schedule,omitempty"` // of the rate: "constant" (the default), "cosine" or "linear"
	// Warmup is how long the rate takes to rise: a number of steps or, below 1, a share of all steps.
	Warmup     float32 `json:"warmup,omitempty"`
	Clip       float32 `json:"clip,omitempty"`       // the largest L2 norm of a step's gradient; 0 is no limit
	Accumulate int     `json:"accumulate,omitempty"` // batches in a step; 0 is 1

	TableOptimizer string  `json:"table_optimizer,omitempty"` // of the item table: "adamw" (the default) or "adagrad"
	TableRate      float32 `json:"table_rate,omitempty"`      // Adagrad's learning rate; 0 is the default

	// Patience, if not 0, holds out validation events, stops after so many epochs
	// without a better NDCG@10 on them, and keeps the best epoch's weights.
	Patience int `json:"patience,omitempty"`
	// Refit then trains afresh for the best number of epochs, on the validation events too.
	Refit bool `json:"refit,omitempty"`
}

// The words of a Recipe that are not its defaults.
const (
	FullLoss       = "full"
	InBatchLoss    = "in-batch"
	PredictBasket  = "basket"
	PredictNew     = "new"
	AllWindows     = "all"
	CosineSchedule = "cosine"
	LinearSchedule = "linear"
	Adagrad        = "adagrad"
)

const (
	maxAccumulate = 1 << 12
	maxWarmup     = 1 << 24 // the whole numbers that a float32 holds
	maxClip       = 1e9
)

func (c Config) validateRecipe() error {
	for _, choice := range []struct {
		field, value string
		words        []string
	}{
		{"loss", c.Loss, []string{"sampled", FullLoss, InBatchLoss}},
		{"predict", c.Predict, []string{"event", PredictBasket, PredictNew}},
		{"windows", c.Windows, []string{"last", AllWindows}},
		{"schedule", c.Schedule, []string{"constant", CosineSchedule, LinearSchedule}},
		{"table_optimizer", c.TableOptimizer, []string{"adamw", Adagrad}},
	} {
		if choice.value != "" && !slices.Contains(choice.words, choice.value) {
			return Fieldf(choice.field, "%.40q is not one of: %s", choice.value, strings.Join(choice.words, ", "))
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
		{"patience", float64(c.Patience), maxEpochs},
	} {
		if !(number.value >= 0 && number.value <= number.most) {
			return Fieldf(number.field, "%.7g is not from 0 to %.0f", number.value, number.most)
		}
	}
	switch {
	case c.Warmup > 1 && c.Warmup != float32(int(c.Warmup)):
		return Fieldf("warmup", "%v is neither a whole number of steps nor a share below 1", c.Warmup)
	case c.Loss == FullLoss && c.TableOptimizer == Adagrad:
		return Fieldf("loss", "the full softmax changes every item in every step, so it does not go with the sparse optimiser adagrad")
	}
	return nil
}

// PredictsBaskets reports whether targets come from the user's next time, and not from the next event.
func (r Recipe) PredictsBaskets() bool { return r.Predict == PredictBasket || r.Predict == PredictNew }
