package train

import (
	"math"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/recipe"
)

// learningRateFactor multiplies the learning rates in a step, counted from 0, of a run of so many.
// It rises to 1 in the last step of the warm-up. A decay reaches 0 just after the run.
func learningRateFactor(config model.Config, step, steps int) float32 {
	warmup := int(config.Warmup)
	if config.Warmup < 1 {
		warmup = int(math.Round(float64(config.Warmup) * float64(steps)))
	}
	if step < warmup {
		return float32(step+1) / float32(warmup)
	}
	done := min(float64(step-warmup)/float64(max(steps-warmup, 1)), 1)
	switch config.Schedule {
	case recipe.CosineSchedule:
		return float32((1 + math.Cos(math.Pi*done)) / 2)
	case recipe.LinearSchedule:
		return float32(1 - done)
	}
	return 1
}

// needsLength reports whether the rates depend on the number of steps.
func needsLength(config model.Config) bool {
	return config.Schedule == recipe.CosineSchedule || config.Schedule == recipe.LinearSchedule || config.Warmup > 0 && config.Warmup < 1
}
