package train

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/core"
)

// Progress reports a step of [Trainer.Fit].
type Progress struct {
	Epoch, Epochs int     // from 1
	Step, Steps   int     // from 1, over the whole Fit
	Tokens        int     // the events that this step predicted
	Loss          float32 // of this step
	EpochLoss     float32 // the mean over the epoch's tokens so far
}

// Fit trains for the configured epochs. An epoch takes each user's newest events
// once, in a shuffled order. progress, if not nil, is told of each step while
// the device runs the next; it must not use the Trainer.
func (t *Trainer) Fit(ctx context.Context, progress func(Progress)) error {
	if t.state == nil {
		return model.ErrClosed
	}
	if t.split == nil {
		return core.Invalidf("the trainer has no log: give it batches with Step")
	}
	reporter := reporter{progress: progress}
	var running *stepPlan
	var runningAt Progress
	// handOver waits for the running step, starts the next one if there is any, and only then reports.
	handOver := func(next *stepPlan) (err error) {
		if running != nil {
			runningAt.Loss, err = t.finish(running)
		}
		if err == nil && next != nil {
			err = t.start(next)
		}
		if err == nil && running != nil {
			reporter.report(runningAt)
		}
		return err
	}
	for at, examples := range t.batches() {
		if err := ctx.Err(); err != nil {
			return err
		}
		next, tokens, err := t.prepare(examples)
		if err != nil {
			return err
		}
		if err := handOver(next); err != nil {
			return err
		}
		running, runningAt = next, at
		runningAt.Tokens = tokens
	}
	return handOver(nil)
}

// batches yields the examples of each step, which are valid until the next.
func (t *Trainer) batches() iter.Seq2[Progress, []example] {
	// shuffleStream keeps the order of users apart from the initial weights, which take the first streams.
	const shuffleStream = 1 << 32
	config := t.contents.Config
	var users []int
	for user := range t.split.Log.Users {
		if len(t.split.Train(user).Items) >= minEvents {
			users = append(users, user)
		}
	}
	return func(yield func(Progress, []example) bool) {
		at := Progress{Epochs: config.Epochs, Steps: config.Epochs * ((len(users) + config.Batch - 1) / config.Batch)}
		var examples []example
		for at.Epoch = 1; at.Epoch <= at.Epochs; at.Epoch++ {
			order := slices.Clone(users)
			random := rand.New(rand.NewPCG(config.Seed, shuffleStream+uint64(t.contents.Provenance.Steps)))
			random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			for group := range slices.Chunk(order, config.Batch) {
				examples = examples[:0]
				for _, user := range group {
					examples = append(examples, t.newExample(t.split.Train(user), user))
				}
				if at.Step++; !yield(at, examples) {
					return
				}
			}
		}
	}
}

// reporter adds the epoch's mean loss to each report.
type reporter struct {
	progress      func(Progress)
	epoch, tokens int
	lossSum       float64
}

func (r *reporter) report(at Progress) {
	if at.Epoch != r.epoch {
		r.epoch, r.tokens, r.lossSum = at.Epoch, 0, 0
	}
	r.tokens += at.Tokens
	r.lossSum += float64(at.Loss) * float64(at.Tokens)
	at.EpochLoss = float32(r.lossSum / float64(r.tokens))
	if r.progress != nil {
		r.progress(at)
	}
}
