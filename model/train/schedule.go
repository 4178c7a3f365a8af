package train

import (
	"math"

	"github.com/transducer/transducer/model/internal/arch"
)

// rateFactor multiplies the learning rates in a step, counted from 0, of a run of so many.
// It rises to 1 in the last step of the warm-up. A decay reaches 0 just after the run.
func rateFactor(recipe arch.Recipe, step, steps int) float32 {
	warmup := int(recipe.Warmup)
	if recipe.Warmup < 1 {
		warmup = int(math.Round(float64(recipe.Warmup) * float64(steps)))
	}
	if step < warmup {
		return float32(step+1) / float32(warmup)
	}
	done := min(float64(step-warmup)/float64(max(steps-warmup, 1)), 1)
	switch recipe.Schedule {
	case arch.CosineSchedule:
		return float32((1 + math.Cos(math.Pi*done)) / 2)
	case arch.LinearSchedule:
		return float32(1 - done)
	}
	return 1
}

// needsLength reports whether the rates depend on the number of steps.
func needsLength(recipe arch.Recipe) bool {
	return recipe.Schedule == arch.CosineSchedule || recipe.Schedule == arch.LinearSchedule || recipe.Warmup > 0 && recipe.Warmup < 1
}

// defaultTableRate follows a ranker's events per item. With few, it soon memorises their
// labels; with many, it needs a high rate to find which users like which items.
func (t *Trainer) defaultTableRate() float32 {
	const usual, least, perEvent = 0.05, 0.001, 0.00012
	if t.contents.Signals == nil || t.corpus == nil {
		return usual
	}
	return min(max(perEvent*float32(t.corpus.events*(1+sampledPerEvent(t.contents.Config, t.contents.Signals)))/float32(t.items), least), usual)
}
