package train

import (
	"context"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/recipe"
)

// nextItem is the objective of retrieval: a softmax over items. Its targets are rows of the item table.
type nextItem struct {
	*Trainer
	targets, actions []int32
	// The rows that the full and the in-batch softmax compare a target with, and the logarithm of their chances.
	candidates []int32
	logQ       []float32
}

func (n *nextItem) begin(step int64, examples []example) (shape lossShape, err error) {
	rows := totalRows(examples)
	n.targets = number.Resized(n.targets, rows)
	if n.contents.Actions != nil {
		n.actions = number.Resized(n.actions, rows)
	}
	rest := n.targets
	for i := range examples {
		e := &examples[i]
		if n.contents.Actions != nil {
			n.readActions(step, e, n.actions[rows-len(rest):][:e.rows()])
		}
		e.targets, rest = rest[:e.rows()], rest[e.rows():]
		predictsAll := n.contents.Actions.PredictsAll()
		if e.anyAction = !predictsAll && !n.choosePredicted(step, e); predictsAll || e.anyAction {
			n.chooseTargets(step, e)
		}
	}
	idsPerRow := 2 // its item and its target
	switch config, live := n.contents.Config, n.items-int(n.windows.retired); config.Loss {
	case recipe.FullLoss:
		for item := len(n.candidates); item < live; item++ {
			n.candidates = append(n.candidates, int32(item)+n.windows.retired+arch.FirstItemRow)
		}
		shape.candidates = live
	case recipe.InBatchLoss:
		n.candidates, n.logQ = layers.InBatch(n.targets, n.share)
		shape.candidates = min(graph.Capacity(len(n.candidates)), live)
	default:
		idsPerRow += config.Negatives
	}
	shape.capacity, err = n.state.Reserve(rows * idsPerRow)
	return shape, err
}

// share is how likely a table row is to be a target. A trainer without a log takes all to be alike.
func (n *nextItem) share(row int32) float64 {
	if n.source == nil {
		return 1 / float64(n.items)
	}
	counts := n.census.counts
	if n.census.ofAnyAction != nil { // whose windows are most of a step
		counts = n.census.ofAnyAction
	}
	return float64(max(counts[row-arch.FirstItemRow], 1)) / float64(n.census.events)
}

func (n *nextItem) chooseTargets(step int64, e *example) {
	if !n.windows.basket { // the next event is the only choice, and most steps are of this kind
		features.TableRows(e.targets, e.history.Items[e.first+1:][:len(e.targets)])
		if e.counted <= e.first && n.windows.retired == 0 && e.history.fresh == nil {
			return
		}
		for position := range e.targets {
			if row := e.first + position; row < e.counted || !n.windows.isEligible(e, row+1, row+1) {
				e.targets[position] = noTarget
			}
		}
		return
	}
	var from, to int
	var choices []int32
	for position := range e.targets {
		e.targets[position] = noTarget
		row := e.first + position
		if row < e.counted {
			continue
		}
		if row >= from {
			from, to = predicted(e.history.Times, row, n.windows.basket)
			choices = n.windows.eligible(e, from, to)
		}
		pick := 0
		if len(choices) > 1 {
			pick = keyed.Below(keyed.Row(keyed.Key(n.contents.Config.Seed, step, e.sample, position), targetStream), len(choices))
		}
		if len(choices) > 0 {
			e.targets[position] = choices[pick] + arch.FirstItemRow
		}
	}
}

func (n *nextItem) declare(b *graph.Builder, tokens layers.Tokens, key planKey) (*graph.Value, fillTargets) {
	items, temperature := n.network.Items, n.contents.Config.Temperature
	if key.candidates > 0 {
		candidates := layers.NewCandidates(b, key.Rows, key.candidates)
		n.state.Localize(b, tokens.Live, &tokens.Items)
		n.state.Localize(b, nil, &candidates.Rows)
		loss := items.CandidateLoss(b, n.network.Encode(b, tokens, nil), candidates, temperature)
		return loss, func(plan *graph.Plan, targets []int32) error {
			return candidates.Fill(plan, n.candidates, n.logQ, targets)
		}
	}
	input := b.Input("positives", kernels.I32, key.Rows)
	positives, negatives := input, n.negatives(b, tokens)
	n.state.Localize(b, tokens.Live, &tokens.Items, &positives, &negatives)
	loss := items.SampledLoss(b, n.network.Encode(b, tokens, nil), positives, negatives, temperature)
	return loss, func(plan *graph.Plan, targets []int32) error {
		copy(graph.Fill[int32](plan, input, len(targets)), targets)
		return nil
	}
}

func (n *nextItem) validate(ctx context.Context, m *model.Model, split *dataset.Split) (map[string]float64, float64, error) {
	// Under a blend the network also matters beyond the first ten, and a longer list is measured with less noise.
	options := EvalOptions{Metric: "ndcg@10", brief: true}
	if n.contents.Blend != nil {
		options.Metric = "ndcg@100"
	}
	report, err := Evaluate(ctx, m, split, options)
	if err != nil {
		return nil, 0, err
	}
	score, _ := report.Get(options.Metric)
	return map[string]float64{"hr@10": report.HR10, "ndcg@10": report.NDCG10, "mrr": report.MRR, options.Metric: score}, score, nil
}

func (n *nextItem) seen() model.Seen { return n.contents.Provenance.Seen }

func (*nextItem) tableRate() float32 { return usualTableRate }
