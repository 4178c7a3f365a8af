package model

import (
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/recipe"
)

// Preset returns settings by name. "auto" leaves most to be chosen from the log, stops early and has a blend.
// The others are the paper's settings for MovieLens-1M, "hstu", "hstu-large" or "sasrec";
// "transformer", a model of that size with grouped-query attention; or "hstu-tuned" or "ranker", whose
// settings were chosen on the validation events of a small log, and which stop early.
func Preset(name string) (Config, error) {
	config := Config{
		Architecture: "hstu", Dim: 50, Blocks: 2, Heads: 1, MaxLen: 200,
		Dropout: 0.2, Temperature: 0.05, Negatives: 128, Batch: 128, Epochs: 101, Rate: 1e-3,
	}
	switch name {
	case "auto":
		config = Config{Architecture: arch.HSTU, Auto: true, Blend: true, Dropout: -1, Temperature: 0.1, Rate: 3e-3, Patience: 10}
	case "hstu":
	case "hstu-large":
		config.Blocks, config.Heads = 8, 2
	case "hstu-tuned":
		config.Dim, config.Blocks, config.Heads = 64, 4, 2
		config.Dropout, config.Temperature, config.Rate = 0.5, 0.1, 3e-3
		config.Patience, config.Refit = 10, true
	case "sasrec":
		config.Architecture = arch.SASRec
	case "transformer":
		config.Architecture, config.Dim, config.Heads, config.KeyHeads = arch.Transformer, 64, 2, 1
	case "ranker":
		config.Architecture, config.Dim, config.Heads, config.Negatives, config.Dropout = arch.Ranker, 64, 2, 0, 0.1
		config.Batch, config.Epochs, config.Rate, config.TableOptimizer = 32, 50, 5e-4, recipe.Adagrad
		config.Windows, config.Patience, config.Refit = recipe.AllWindows, 6, true
	default:
		return Config{}, fieldf("preset", "%q is not one of: auto, hstu, hstu-large, hstu-tuned, sasrec, transformer, ranker", name)
	}
	return config, nil
}
