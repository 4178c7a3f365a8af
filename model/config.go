package model

import (
	"slices"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
)

// Config is a model's shape and how it is trained. Start from a [Preset]; [Config.Validate] states the limits.
// docs/models.md explains the shape, docs/ranking.md a ranker's tasks, and docs/training.md the rest.
type Config struct {
	Architecture string `json:"architecture"` // "hstu", "sasrec", "stu", "transformer", a kind given to [RegisterBlock], several of them joined by "+", or "ranker"
	Dim          int    `json:"dim"`
	Blocks       int    `json:"blocks"`
	Heads        int    `json:"heads"`
	HeadSize     int    `json:"head_size"` // 0 is Dim / Heads, rounded up, and at most 64 except in SASRec
	MaxLen       int    `json:"max_len"`   // the newest so many events of a history are read

	// WindowSlack lets the network skip up to so many of those, the oldest, and at most half. The window of a longer history
	// then moves in jumps and not with every event, and the KV cache serves it in between. Fine-tuning may change it.
	WindowSlack int `json:"window_slack,omitempty"`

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
	// TargetAction has a retrieval model read each event's action, and names those that it
	// predicts, separated by ",", or is "all". If it is empty, the model treats all events alike.
	TargetAction string `json:"target_action,omitempty"`

	Dropout     float32 `json:"dropout"`
	Temperature float32 `json:"temperature"` // divides the scores in the loss
	Negatives   int     `json:"negatives"`   // drawn for each event; a ranker may have none
	Batch       int     `json:"batch"`       // users in a step
	Epochs      int     `json:"epochs"`      // with 0, fine-tuning only brings a blend's counts and items up to date
	Rate        float32 `json:"rate"`        // AdamW's learning rate
	WeightDecay float32 `json:"weight_decay"`
	Seed        uint64  `json:"seed"`

	// With their zero values, the following fields train as the paper does.

	Loss    string `json:"loss,omitempty"`    // "sampled" (the default), "full" or "in-batch"
	Predict string `json:"predict,omitempty"` // the next "event" (the default), one of the next "basket", or one of those that is "new" to the user
	Windows string `json:"windows,omitempty"` // of a long history: the "last" (the default) or "all"

	// IDDropout is how often a step leaves out an item's own row, so that the features of a catalogue learn to stand for it. 0 is 0.5.
	IDDropout float32 `json:"id_dropout,omitempty"`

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

	// Blend adds trend and history terms to a retrieval model's scores, fitted on validation events.
	Blend bool `json:"blend,omitempty"`
	// Auto has training choose from its log each of these that is zero or empty: Dim, Blocks, Heads, MaxLen,
	// Negatives, Batch, Epochs, Loss, Predict, Windows, TableOptimizer and TargetAction; and Dropout, if it is negative.
	// A trained model has the choices instead.
	Auto bool `json:"auto,omitempty"`
}

func (c Config) shape() arch.Shape {
	return arch.Shape{
		Architecture: c.Architecture, Dim: c.Dim, Blocks: c.Blocks, MaxLen: c.MaxLen, Heads: c.Heads, HeadSize: c.HeadSize,
		KeyHeads: c.KeyHeads, FeedForward: c.FeedForward, Dropout: c.Dropout, WindowSlack: c.WindowSlack,
	}
}

// resolved returns a valid config with the defaults of its shape filled in, as a file keeps it.
func (c Config) resolved() Config {
	shape := c.shape().Resolved()
	c.HeadSize, c.KeyHeads, c.FeedForward = shape.HeadSize, shape.KeyHeads, shape.FeedForward
	return c
}

// Columns lists those that a log must be read with, as its Options.Columns, for a ranker's contexts and regressions.
func (c Config) Columns() []string {
	columns := features.ParseContexts(c.Context)
	tasks, _ := features.ParseTasks(c.Tasks) // Validate reports a fault
	for _, task := range tasks {
		if task.Column != "" && !slices.Contains(columns, task.Column) {
			columns = append(columns, task.Column)
		}
	}
	return columns
}
