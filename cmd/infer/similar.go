package main

import (
	"context"

	"github.com/transducer/transducer/model"
)

type similarCommand struct {
	requestFlags
	listFlags
}

func (c *similarCommand) Help() string {
	return `Example: echo '{"items":["31"],"where":"in_stock"}' | infer similar --model shop.model`
}

func (c *similarCommand) Run(ctx context.Context, console *console) error {
	return c.answerLists(ctx, c.requestFlags, console, func(m *model.Model) (answerer, error) { return m.SimilarBatch, nil })
}
