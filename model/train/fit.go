package train

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/invalid"
)

// Progress reports a step of [Trainer.Fit].
type Progress struct {
	Step   int  `json:"step"`            // from 1, over the whole run
	Steps  int  `json:"-"`               // early stopping and a refit change it
	Epoch  int  `json:"epoch"`           // from 1; a refit counts afresh
	Epochs int  `json:"-"`               // likewise
	Refit  bool `json:"refit,omitempty"` // whether the step learns events that were first held out
	Tokens int  `json:"tokens"`          // the events that this step predicted, on all ranks

	Loss      float32 `json:"loss"`       // of this step
	EpochLoss float32 `json:"epoch_loss"` // the mean over the epoch's tokens so far
	Rate      float32 `json:"rate"`
	Norm      float32 `json:"norm,omitempty"` // of the gradient, if it is clipped, before that

	EndsEpoch bool `json:"ends_epoch,omitempty"`
	// Validation has "hr@10", "ndcg@10" and "mrr" at the end of each epoch that early stopping measures.
	Validation map[string]float64 `json:"validation,omitempty"`
}

// Curves is how a run has gone, from its first step even if it was resumed.
type Curves struct {
	Losses []float32  // of every step
	Epochs []Progress // the last step of every epoch
}

// position is how far a run has come. With the weights and the optimiser's state it decides all that
// follows: the order of examples and every random number are functions of the seed and the step.
type position struct {
	Stage   int     `json:"stage,omitempty"`
	Epoch   int     `json:"epoch"` // those finished
	Batch   int     `json:"batch"` // the steps finished in the next
	Tokens  int     `json:"tokens"`
	LossSum float64 `json:"loss_sum"`

	BestEpoch int     `json:"best_epoch"`
	BestScore float64 `json:"best_score"`
	Refit     bool    `json:"refit"`
	finished  bool
}

// Curves returns those of the latest [Trainer.Fit], to be read only.
func (t *Trainer) Curves() Curves { return t.curves }

// Fit trains for the configured epochs, or until early stopping ends it. An epoch takes each
// window once, in a shuffled order. progress, if not nil, is told of each step while
// the device runs the next; it must not use the Trainer.
//
// With a blend, it then fits that on the validation events and learns those too. Under the hold-out "auto"
// it last measures the model on the held-out events, keeps that report in its provenance, and learns them as well.
//
// Once ctx is cancelled, Fit ends the step that is running and writes a checkpoint, if
// [Options] names one. A later Fit, or one after [Resume], goes on from there.
func (t *Trainer) Fit(ctx context.Context, progress func(Progress)) error {
	if t.state == nil {
		return model.ErrClosed
	}
	if t.source == nil {
		return invalid.Errorf("the trainer has no log: give it batches with Step")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if t.at.finished {
		if t.contents.Config.Patience > 0 || t.at.Stage != mainStage {
			return invalid.Errorf("validation has already chosen this model")
		}
		t.at, t.curves = position{}, Curves{}
	}
	if err := t.checkRanksAgree(); err != nil {
		return err
	}
	if err := t.retrieve(ctx); err != nil {
		return err
	}
	// What lies between stages is short, and no checkpoint could stand for it.
	between, f := context.WithoutCancel(ctx), &fitting{Trainer: t, progress: progress, saved: time.Now()}
	if err := t.refitBlend(between); err != nil {
		return err
	}
	for {
		for !t.at.finished && t.epochSteps() > 0 {
			err := t.run(ctx, t.restOfEpoch(), func(s *step) (func(), error) { return f.afterStep(ctx, s) })
			if err != nil {
				return err
			}
		}
		if begun, err := t.nextStage(between); !begun || err != nil {
			return err
		}
	}
}

func (t *Trainer) stepSize() int {
	return t.contents.Config.Batch * max(t.contents.Config.Accumulate, 1)
}

func (t *Trainer) epochSteps() int { return t.source.steps(t.stepSize()) }

// plannedSteps is the length of the schedule, or 0 without a log.
func (t *Trainer) plannedSteps() int {
	if t.source == nil {
		return 0
	}
	return t.stageConfig().Epochs * t.epochSteps()
}

// restOfEpoch yields the steps that the current epoch has left.
func (t *Trainer) restOfEpoch() iter.Seq[*step] {
	// shuffleStream keeps the order of examples apart from the initial weights, which take the first streams.
	const shuffleStream = 1 << 32
	config, at, steps, planned := t.stageConfig(), t.at, t.epochSteps(), t.plannedSteps()
	random := rand.New(rand.NewPCG(config.Seed, shuffleStream+uint64(t.contents.Provenance.Steps)-uint64(at.Batch)))
	return func(yield func(*step) bool) {
		done := at.Epoch*steps + at.Batch
		for examples := range t.source.epoch(random, t.stepSize(), at.Batch) {
			if done++; !yield(&step{examples: examples, factor: learningRateFactor(config, done-1, planned)}) {
				return
			}
		}
	}
}

// fitting is one call of Fit.
type fitting struct {
	*Trainer
	progress func(Progress)
	saved    time.Time // when the last checkpoint was taken or written
	// unproven is a checkpoint that is written once the next step's loss shows its weights to be sound.
	unproven *Checkpoint
}

func (f *fitting) afterStep(ctx context.Context, s *step) (then func(), err error) {
	report := f.advance(s)
	if report.EndsEpoch {
		if err := f.endEpoch(context.WithoutCancel(ctx), &report); err != nil {
			return nil, err
		}
	}
	tell := func() {
		if f.progress != nil {
			f.progress(report)
		}
	}
	if f.at.finished {
		return tell, nil
	}
	if s.interrupted {
		tell()
		return nil, f.interrupt(ctx)
	}
	proven := f.unproven
	f.unproven = nil
	if f.checkpointIsDue() {
		if f.unproven, err = f.checkpoint(); err != nil {
			return tell, err
		}
		f.saved = time.Now()
	}
	return func() {
		tell()
		f.writeProven(ctx, proven)
	}, nil
}

// advance counts a step.
func (f *fitting) advance(s *step) Progress {
	at, steps := &f.at, f.epochSteps()
	at.Batch++
	at.Tokens += s.targets
	at.LossSum += float64(s.loss) * float64(s.targets)
	f.curves.Losses = append(f.curves.Losses, s.loss)
	step, norm := len(f.curves.Losses), s.norm
	if f.contents.Config.Clip == 0 {
		norm = 0
	}
	return Progress{
		Epoch: at.Epoch + 1, Epochs: f.epochs(), Step: step, Steps: step + (f.epochs()-at.Epoch)*steps - at.Batch, Refit: at.Refit || at.Stage != mainStage, Tokens: s.targets,
		Loss: s.loss, EpochLoss: float32(at.LossSum / float64(at.Tokens)), Rate: s.factor * f.stageConfig().Rate, Norm: norm,
		EndsEpoch: at.Batch == steps,
	}
}

// epochs is the most that the run or its refit takes.
func (t *Trainer) epochs() int {
	if t.at.Refit {
		return t.at.BestEpoch
	}
	return t.stageConfig().Epochs
}

func (f *fitting) endEpoch(ctx context.Context, report *Progress) (err error) {
	at := &f.at
	at.Epoch, at.Batch, at.Tokens, at.LossSum = at.Epoch+1, 0, 0, 0
	at.finished = at.Epoch >= f.epochs()
	if f.validation != nil && f.stageConfig().Patience > 0 {
		report.Validation, err = f.validateEpoch(ctx)
	}
	f.curves.Epochs = append(f.curves.Epochs, *report)
	return err
}

func (f *fitting) keepsCheckpoints() bool {
	return f.options.Checkpoints.Path != "" && f.group.Rank() == 0
}

func (f *fitting) checkpointIsDue() bool {
	steps, interval := f.options.Checkpoints.Steps, f.options.Checkpoints.Interval
	return f.keepsCheckpoints() && (steps > 0 && len(f.curves.Losses)%steps == 0 || interval > 0 && time.Since(f.saved) >= interval)
}

// writeProven only warns of a failure: a full disk may have room again by the end of the run.
func (f *fitting) writeProven(ctx context.Context, c *Checkpoint) {
	if c == nil {
		return
	}
	if err := c.write(context.WithoutCancel(ctx), f.options.Checkpoints.Path); err != nil {
		f.lease.Logger.Warn(fmt.Sprintf("a checkpoint could not be written, and training goes on: %v", err))
	}
	f.saved = time.Now()
}

// interrupt writes a checkpoint, and returns why the run stops.
func (f *fitting) interrupt(ctx context.Context) error {
	if f.keepsCheckpoints() {
		c, err := f.checkpoint()
		if err == nil {
			err = c.write(context.WithoutCancel(ctx), f.options.Checkpoints.Path)
		}
		if err != nil {
			return fmt.Errorf("interrupted, and the checkpoint could not be written: %w", err)
		}
	}
	return cmp.Or(ctx.Err(), context.Canceled)
}
