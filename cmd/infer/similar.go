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
	start := func(m *model.Model) (answerer, error) { return m.SimilarBatch, nil }
	return c.answerLists(ctx, c.modelFlags, console, start, func(lists job, output replyWriter) error {
		return lists.answerFile(ctx, c.Requests, output, console)
	})
}
