package train

import (
	"slices"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
)

// planKey is all that a stepPlan is fixed to.
type planKey struct {
	features.Capacity
	lossShape
}

// stepPlan computes a loss, and adds its gradients to those of the parameters.
type stepPlan struct {
	*graph.Plan
	tokens      *features.Inputs
	loss        *graph.Value
	fillTargets fillTargets

	// These are kept to be reused.
	sequences []features.Sequence
	targets   []int32
}

func (t *Trainer) newStepPlan(key planKey) (p *stepPlan, err error) {
	device := t.lease.Device
	b, attention := graph.NewBuilder(device.Info()), t.spec.Attention(key.Capacity, true)
	p = &stepPlan{tokens: t.spec.Declare(b, attention, device.ScheduleLen(attention))}
	p.tokens.Keys = b.Input("random keys", kernels.I64, key.Rows)
	if t.contents.ItemFeatures != nil {
		p.tokens.StepKey = b.Input("the step's key", kernels.I64, 1)
	}
	p.loss, p.fillTargets = t.objective.declare(b, p.tokens.Tokens, key)
	b.Output(p.loss)
	b.Keep(b.Backward(p.loss)...)
	t.state.MarkBuckets(b)
	p.Plan, err = b.Lower(t.arena)
	return p, err
}

// prepare fills a plan's inputs on the host. The device may still be running that plan.
func (t *Trainer) prepare(step int64, examples []example, shape lossShape) (*stepPlan, error) {
	rows := totalRows(examples)
	if rows > maxTokens {
		return nil, inside.Fieldf("batch", "a batch has %d events, and the limit is %d", rows, maxTokens)
	}
	p, err := t.plans.Get(planKey{features.CapacityFor(rows, len(examples)), shape}, t.newStepPlan)
	if err == nil {
		err = p.BeginFill()
	}
	if err != nil {
		return nil, err
	}
	p.sequences, p.targets = p.sequences[:0], slices.Grow(p.targets[:0], rows)
	for i := range examples {
		p.sequences, p.targets = append(p.sequences, examples[i].sequence(t.spec)), append(p.targets, examples[i].targets...)
	}
	if err := p.fillTargets(p.Plan, p.targets); err != nil {
		return nil, err
	}
	seed, keys := t.contents.Config.Seed, graph.Fill[int64](p.Plan, p.tokens.Keys, rows)
	if p.tokens.StepKey != nil {
		graph.Fill[int64](p.Plan, p.tokens.StepKey, 1)[0] = keyed.Key(seed, step, 0, -1) // a position that no token has
	}
	return p, p.tokens.Fill(t.lease.Device, p.Plan, len(examples), func(i int) *features.Sequence { return &p.sequences[i] }, func(i, firstRow int) {
		keyed.Keys(keys[firstRow:][:examples[i].rows()], seed, step, examples[i].sample)
	})
}

func (e *example) sequence(spec *features.Spec) features.Sequence {
	window := spec.Window(features.Events(e.history.History), e.end, e.history.Times[e.end])
	window.Actions, window.Appended, window.AnyAction = e.actions, e.appended, e.anyAction
	return window
}

// meanLoss waits for the device. meanwhile is optional.
func (p *stepPlan) meanLoss(meanwhile func()) (float32, error) {
	err := p.DownloadPart(nil, 0, meanwhile)
	return graph.Row[float32](p.Plan, p.loss, 0)[0], err
}
