package train

import (
	"context"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// objective is what a model is trained to do. Batching, accumulation, ranks and checkpoints are the same for all.
type objective interface {
	// begin sets the targets of a step's examples, which are those of all ranks. It returns
	// the part of the plans' key that does not follow from their capacity.
	begin(step int64, examples []example) (lossShape, error)
	// declare adds the loss to a graph: a sum over the rows that have a target, divided by the number of all rows.
	declare(b *graph.Builder, tokens layers.Tokens, key planKey) (*graph.Value, fillTargets)
	// validate measures a model on a split's cases. Early stopping seeks the highest score.
	validate(ctx context.Context, m *model.Model, split *dataset.Split) (metrics map[string]float64, score float64, err error)
	// check refuses a caller's own history.
	check(history dataset.History) error
	// seen says whether the model will offer users their own items again, and tableRate is Adagrad's default.
	seen() model.Seen
	tableRate() float32
}

// fillTargets gives a plan the target of each row.
type fillTargets func(plan *graph.Plan, targets []int32) error

type lossShape struct{ capacity, candidates int }

// usualTableRate is Adagrad's for an item table.
const usualTableRate = 0.05

// targetStream is above the streams of any network.
const targetStream = 1 << 31
