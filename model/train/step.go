package train

import (
	"context"
	"fmt"
	"math"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
)

const (
	// minEvents is one event to read and one to predict.
	minEvents = 2
	// maxTokens bounds one step.
	maxTokens = 1 << 24
)

// example is one user's part in a step. Each event predicts the next, and the last the target.
type example struct {
	batch.Sequence
	target int32
	sample int64 // with the seed, the step and a position, it keys the random numbers
}

func (t *Trainer) newExample(history dataset.History, sample int) example {
	last := len(history.Items) - 1
	sequence := batch.Sequence{Items: history.Items[:last], Times: history.Times[:last], Now: history.Times[last]}
	return example{Sequence: sequence.Newest(t.contents.Config.MaxLen), target: history.Items[last], sample: int64(sample)}
}

// Step trains on one batch, whose items are numbered from 0, and returns the loss before
// the update. Each event but a history's last predicts the next; the newest MaxLen are used.
func (t *Trainer) Step(ctx context.Context, histories []dataset.History) (loss float32, err error) {
	if t.state == nil {
		return 0, model.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	examples, err := t.examplesOf(histories)
	if err != nil {
		return 0, err
	}
	plan, _, err := t.prepare(examples)
	if err != nil {
		return 0, err
	}
	if err := t.start(plan); err != nil {
		return 0, err
	}
	return t.finish(plan)
}

func (t *Trainer) examplesOf(histories []dataset.History) ([]example, error) {
	const timeLimit = 1 << 62 // the kernels' own
	if len(histories) == 0 {
		return nil, core.Invalidf("the batch is empty")
	}
	examples, items := make([]example, len(histories)), t.contents.Vocabulary.Len()
	for i, history := range histories {
		if len(history.Items) < minEvents || len(history.Times) != len(history.Items) {
			return nil, core.Invalidf("history %d has %d items and %d times, and needs as many of each, at least %d",
				i, len(history.Items), len(history.Times), minEvents)
		}
		for event, item := range history.Items {
			if item < 0 || int(item) >= items {
				return nil, core.Invalidf("history %d has item %d, and the model has items 0 to %d", i, item, items-1)
			}
			if time := history.Times[event]; time <= -timeLimit || time >= timeLimit {
				return nil, core.Invalidf("history %d has the time %d, which is not Unix seconds", i, time)
			}
		}
		examples[i] = t.newExample(history, i)
	}
	return examples, nil
}

// stepPlan is a training step, in two segments: the loss and its gradients, then the update.
type stepPlan struct {
	*graph.Plan
	tokens                *batch.Inputs
	positives, adam, loss *graph.Value
}

func (t *Trainer) newStepPlan(capacity batch.Capacity) (p *stepPlan, err error) {
	device := t.lease.Device
	b := graph.NewBuilder(device.Info())
	p = &stepPlan{adam: b.Input("adamw step", kernels.F32, layers.AdamWStepLen)}
	attention := capacity.Attention(true)
	p.tokens = batch.Declare(b, attention, device.ScheduleLen(attention))
	p.tokens.Keys = b.Input("random keys", kernels.I64, capacity.Rows)
	p.positives = b.Input("positives", kernels.I32, capacity.Rows)

	users := t.network.Encode(b, p.tokens.Tokens, nil)
	softmax := layers.SampledSoftmax{Table: t.network.Items, Temperature: t.contents.Config.Temperature}
	p.loss = softmax.Forward(b, users, p.positives, t.negatives(b, p.tokens.Tokens))
	b.Output(p.loss)
	gradients := b.Backward(p.loss)
	b.NextSegment()
	t.optimizer.Update(b, t.state, p.adam, gradients)

	p.Plan, err = b.Lower(t.arena)
	return p, err
}

// prepare fills a plan's inputs on the host for the next step. The step before may still be running.
func (t *Trainer) prepare(examples []example) (plan *stepPlan, tokens int, err error) {
	for i := range examples {
		tokens += len(examples[i].Items)
	}
	if tokens > maxTokens {
		return nil, 0, arch.Fieldf("batch", "a step has %d events, and the limit is %d", tokens, maxTokens)
	}
	if plan, err = t.plans.Get(batch.CapacityFor(tokens, len(examples)), t.newStepPlan); err != nil {
		return nil, 0, err
	}
	seed, step := t.contents.Config.Seed, t.contents.Provenance.Steps+1
	t.optimizer.FillStep(graph.Fill[float32](plan.Plan, plan.adam, layers.AdamWStepLen), step, t.contents.Config.Rate)
	keys, positives := graph.Fill[int64](plan.Plan, plan.tokens.Keys, tokens), graph.Fill[int32](plan.Plan, plan.positives, tokens)
	sequence := func(i int) *batch.Sequence { return &examples[i].Sequence }
	return plan, tokens, plan.tokens.Fill(t.lease.Device, plan.Plan, len(examples), sequence, func(i, firstRow int) {
		e := &examples[i]
		for position := range e.Items {
			keys[firstRow+position] = keyed.Key(seed, step, e.sample, position)
		}
		batch.TableRows(positives[firstRow:], e.Items[1:])
		positives[firstRow+len(e.Items)-1] = e.target + arch.FirstItemRow
	})
}

func (t *Trainer) start(plan *stepPlan) error {
	if err := plan.Start(); err != nil {
		return err
	}
	t.contents.Provenance.Steps++
	return nil
}

// finish waits for the step that was started last, and returns its loss.
func (t *Trainer) finish(plan *stepPlan) (float32, error) {
	if err := plan.Download(); err != nil {
		return 0, err
	}
	loss := graph.Row[float32](plan.Plan, plan.loss, 0)[0]
	if math.IsNaN(float64(loss)) || math.IsInf(float64(loss), 0) {
		return loss, fmt.Errorf("training diverged: the loss is %v at step %d; try a lower rate", loss, t.contents.Provenance.Steps)
	}
	return loss, nil
}
