package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
)

// maxTokens bounds one run of a plan.
const maxTokens = 1 << 24

// ErrDiverged is the error of a run whose loss or gradient is not finite, or whose model could not give finite scores.
var ErrDiverged = errors.New("training diverged")

// Step trains on one batch, whose items are numbered from 0, and returns the loss before
// the update. Each event but a history's last predicts the next; the newest MaxLen are used.
// The batch runs in Accumulate micro-batches. In a [Group], every rank passes the same whole batch.
func (t *Trainer) Step(ctx context.Context, histories []dataset.History) (loss float32, err error) {
	if t.state == nil {
		return 0, model.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if t.packsLong(histories) {
		spread.Hold()() // helpers wake while the examples are made
	}
	examples, err := t.examplesOf(histories)
	if err != nil {
		return 0, err
	}
	defer func() {
		clear(examples) // which point into the caller's histories
		t.spareExamples = examples[:0]
	}()
	config := t.contents.Config
	if t.source == nil && needsLength(config) {
		return 0, inside.Fieldf("schedule", "without a log the number of steps is unknown: use a constant rate, and a warm-up in steps")
	}
	s := &step{examples: examples, factor: learningRateFactor(config, int(t.updates), t.plannedSteps())}
	err = t.run(ctx, slices.Values([]*step{s}), nil)
	return s.loss, err
}

// packsLong reports whether a GPU would wait longer for one core to pack a batch than it takes to wake others.
func (t *Trainer) packsLong(histories []dataset.History) bool {
	const leastRows = 1 << 13
	rows := 0
	for i := range histories {
		rows += min(len(histories[i].Items), t.windows.length)
	}
	return rows >= leastRows && t.lease.Device.Info().ID != "cpu"
}

// step is one update of the weights.
type step struct {
	examples []example // of all ranks
	factor   float32   // of the rates

	lossSum     float64 // over this rank's targets
	targets     int     // of all ranks
	loss, norm  float32
	interrupted bool // on any rank
}

// microBatch is as much of a step as runs at once. A rank that has no example has one micro-batch, without a plan.
type microBatch struct {
	*step
	plan          *stepPlan
	rows, counted int
	last          bool
}

// run trains on steps. The host fills each micro-batch's inputs while the device runs the one before.
// between, if not nil, is called after each step, with the weights at rest. What it
// returns is called in turn once the device has more work, or run is about to end.
func (t *Trainer) run(ctx context.Context, steps iter.Seq[*step], between func(*step) (func(), error)) error {
	var running *microBatch
	handOver := func(next *microBatch) error {
		if running != nil {
			if err := t.finish(ctx, running); err != nil {
				return err
			}
		}
		if running != nil && running.last && between != nil {
			then, err := between(running.step)
			if then != nil {
				defer then()
			}
			if err != nil {
				return err
			}
		}
		if running = next; next == nil {
			return nil
		}
		return t.start(next)
	}
	for s := range steps {
		if err := t.eachMicroBatch(s, handOver); err != nil {
			return err
		}
	}
	return handOver(nil)
}

// eachMicroBatch prepares this rank's micro-batches of the next step, one after another.
func (t *Trainer) eachMicroBatch(s *step, use func(*microBatch) error) error {
	next := t.contents.Provenance.Steps + 1
	shape, err := t.objective.begin(next, s.examples)
	if err != nil {
		return err
	}
	s.targets = totalTargets(s.examples)
	rest := t.group.share(s.examples)
	if len(rest) == 0 {
		return use(&microBatch{step: s, last: true})
	}
	for size := number.CeilDiv(len(rest), max(t.contents.Config.Accumulate, 1)); len(rest) > 0; {
		examples := rest[:min(size, len(rest))]
		rest = rest[len(examples):]
		p := &microBatch{step: s, rows: totalRows(examples), counted: s.targets, last: len(rest) == 0}
		if len(examples) < len(s.examples) {
			p.counted = totalTargets(examples)
		}
		if p.plan, err = t.prepare(next, examples, shape); err != nil {
			return err
		}
		if err := use(p); err != nil {
			return err
		}
	}
	return nil
}

func (t *Trainer) start(p *microBatch) error {
	if p.plan != nil {
		if err := t.state.Weigh(p.rows, p.counted); err != nil {
			return err
		}
		start := (*graph.Plan).Start
		if p.last {
			start = t.state.StartLast
		}
		if err := start(p.plan.Plan); err != nil {
			return err
		}
	}
	if !p.last {
		return nil
	}
	config := t.stageConfig()
	t.contents.Provenance.Steps++
	t.updates++
	tableRate := cmp.Or(config.TableRate, t.objective.tableRate())
	update := layers.Update{
		AdamW: layers.AdamW{Beta1: 0.9, Beta2: 0.98, Eps: 1e-8, WeightDecay: config.WeightDecay},
		Step:  t.updates, Rate: p.factor * config.Rate, SparseRate: p.factor * tableRate, Clip: config.Clip, Guard: true,
	}
	if config.Blend && t.Unlearnt {
		// A fresh optimiser takes whole steps however small a gradient is, so night after night it would push away all the
		// items that are only ever negatives. An epsilon near one target's gradient keeps their steps in proportion.
		update.AdamW.Eps = 0.5 / float32(max(p.targets, 1))
		update.SparseEps = update.AdamW.Eps * tableRate / config.Rate
	}
	return t.state.Update(update)
}

// finish waits for a micro-batch. After a step's last, it agrees on the outcome with the other ranks.
func (t *Trainer) finish(ctx context.Context, p *microBatch) error {
	var normErr error
	readNorm := func() {
		if p.last {
			p.norm, normErr = t.state.Norm()
		}
	}
	if p.plan == nil {
		readNorm()
	} else {
		mean, err := p.plan.meanLoss(readNorm) // one wait serves both
		if err != nil {
			return err
		}
		p.lossSum += float64(mean) * float64(p.rows)
	}
	if !p.last || normErr != nil {
		return normErr
	}
	sums := []float64{p.lossSum, 0}
	if ctx.Err() != nil {
		sums[1] = 1
	}
	if err := t.group.sum(sums); err != nil {
		return err
	}
	p.loss, p.interrupted = float32(sums[0]/float64(p.targets)), sums[1] > 0
	return cmp.Or(t.checkFinite("loss", p.loss), t.checkFinite("gradient's norm", p.norm))
}

func (t *Trainer) checkFinite(name string, value float32) error {
	if math.IsNaN(float64(value)) || math.IsInf(float64(value), 0) {
		return t.diverged(fmt.Errorf("the %s is %v", name, value))
	}
	return nil
}
