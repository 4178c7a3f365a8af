package main

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/transducer/transducer/model"
)

// configFlags make a config in three layers: a preset or another model's config, a file, then the flags.
// Each pointer overrides the field of [model.Config] that has its name.
type configFlags struct {
	Preset string `placeholder:"NAME" help:"auto (the default), which chooses its settings from the log, stops early and has a blend; hstu, hstu-large or sasrec, which have the paper's settings for MovieLens-1M; hstu-tuned; transformer; or ranker."`
	Config string `placeholder:"FILE" help:"A JSON object of settings that override the preset's. The flags below override both."`

	Architecture *string `placeholder:"NAME" help:"hstu, sasrec, transformer or stu; several joined by +, which the blocks take in turn; or ranker, with that preset."`
	MaxLen       *int    `placeholder:"N" help:"How many of a user's newest events the model reads."`
	WindowSlack  *int    `placeholder:"N" help:"Lets the model skip up to so many of those, the oldest, so that a server's cache also serves longer histories."`
	Dim          *int    `placeholder:"N" help:"The width of item vectors."`
	Blocks       *int    `placeholder:"N" help:"The number of blocks."`
	Heads        *int    `placeholder:"N" help:"Attention heads in a block."`
	HeadSize     *int    `placeholder:"N" help:"The width of a head."`
	KeyHeads     *int    `placeholder:"N" help:"Heads of keys and values in a transformer block; it divides --heads."`
	FeedForward  *int    `placeholder:"N" help:"The hidden width of a SASRec or transformer block, or of a ranker's head."`

	TargetAction *string `placeholder:"ACTION,…|all" help:"The actions that a retrieval model predicts, such as purchase,cart. It reads all of them in a history. The preset auto takes all, but for those such as remove_from_cart."`

	Task    []string `sep:"none" placeholder:"NAME=ACTION,…" help:"What a ranker predicts, such as liked=8,9,10; give it once for each task. NAME alone predicts the action as a number, and NAME:COLUMN another column."`
	Context *string  `placeholder:"COLUMN,…" help:"Columns of categories, such as a device, that a ranker's requests may give too."`

	Epochs      *int     `placeholder:"N" help:"Passes over the histories. With --from, 0 only refreshes the blend's counts and items."`
	Batch       *int     `placeholder:"N" help:"Histories in a batch, over all ranks."`
	Accumulate  *int     `placeholder:"N" help:"Batches whose gradients make one step."`
	Windows     *string  `placeholder:"last|all" help:"Train on a long history's newest --max-len events, or on all of it."`
	Predict     *string  `placeholder:"event|basket|new" help:"Learn the next event, the items at the user's next time, or only those of them that are new to the user."`
	Loss        *string  `placeholder:"sampled|full|in-batch" help:"What a target is compared with: random items, all items, or the step's other targets."`
	Negatives   *int     `placeholder:"N" help:"Negatives sampled for each event."`
	Temperature *float32 `placeholder:"T" help:"Divides the scores in the loss."`
	Dropout     *float32 `placeholder:"P" help:"The dropout rate."`
	IDDropout   *float32 `name:"id-dropout" placeholder:"P" help:"With a catalogue, how often an item is known only by its features in training; by default 0.5."`

	Rate           *float32 `placeholder:"R" help:"AdamW's learning rate."`
	WeightDecay    *float32 `placeholder:"W" help:"AdamW's weight decay."`
	Schedule       *string  `placeholder:"constant|cosine|linear" help:"How the rate falls after the warm-up."`
	Warmup         *float32 `placeholder:"N" help:"The steps over which the rate rises or, below 1, their share of all steps."`
	Clip           *float32 `placeholder:"NORM" help:"Scale down a gradient whose L2 norm is larger."`
	TableOptimizer *string  `placeholder:"adamw|adagrad" help:"The item table's optimiser. With adagrad a step's cost does not grow with the catalogue."`
	TableRate      *float32 `placeholder:"R" help:"Adagrad's learning rate; by default 0.05, and less for a ranker with few events per item."`

	Blend    *bool   `negatable:"" help:"Add trend and history terms to the scores, fitted on validation events. The preset auto does."`
	Patience *int    `placeholder:"N" help:"Hold out validation events too, stop after so many epochs without gain on them, and keep the best."`
	Refit    *bool   `negatable:"" help:"After early stopping, train afresh for the best number of epochs, on the validation events too."`
	Seed     *uint64 `placeholder:"N" help:"Seeds the weights, the order of histories, dropout and the negatives."`
}

// chosenCounts are the settings whose 0 the preset auto takes for left open.
var chosenCounts = []string{"Dim", "Blocks", "Heads", "MaxLen", "Negatives", "Batch", "Epochs"}

// resolve starts from inherited, if that is set and no preset is named.
func (f configFlags) resolve(inherited *model.Config) (model.Config, error) {
	preset := "auto"
	if f.Architecture != nil && *f.Architecture == "ranker" { // most of a retrieval model's settings do not suit one
		preset = "ranker"
	}
	config, err := model.Preset(cmp.Or(f.Preset, preset))
	if err != nil {
		return config, usageError{err}
	}
	if inherited != nil && f.Preset == "" {
		config = *inherited
	}
	if f.Config != "" {
		if err := readConfig(f.Config, &config); err != nil {
			return config, err
		}
	}
	flagged, settings := map[string]bool{}, reflect.ValueOf(&config).Elem()
	for field, flag := range reflect.ValueOf(f).Fields() {
		if flag.Kind() == reflect.Pointer && !flag.IsNil() {
			setting, _ := settings.Type().FieldByName(field.Name)
			settings.FieldByIndex(setting.Index).Set(flag.Elem())
			flagged[settingName(setting)] = true
			if config.Auto && flag.Elem().IsZero() && slices.Contains(chosenCounts, field.Name) {
				return config, usagef("--%s must be at least 1", strings.ReplaceAll(settingName(setting), "_", "-"))
			}
		}
	}
	if f.Dropout != nil && *f.Dropout < 0 {
		return config, usagef("--dropout must not be negative")
	}
	if flagged["tasks"] = f.Task != nil; f.Task != nil {
		config.Tasks = strings.Join(f.Task, ";")
	}
	err = config.Validate()
	var field *model.FieldError
	switch {
	case err == nil && f.Refit != nil && config.Refit && config.Patience == 0:
		return config, usagef("--refit follows early stopping, so it needs --patience")
	case err == nil:
		return config, nil
	case errors.As(err, &field) && flagged[field.Field]:
		return config, asFlagError(field)
	case f.Config != "":
		return config, fmt.Errorf("%s: %w", f.Config, err)
	}
	return config, usageError{err}
}

func asFlagError(field *model.FieldError) error {
	return usagef("--%s: %s", strings.NewReplacer("_", "-", "tasks", "task").Replace(field.Field), field.Message)
}

func settingName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
