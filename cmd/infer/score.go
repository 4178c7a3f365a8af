package main

import (
	"context"

	"github.com/transducer/transducer/model"
)

type scoreCommand struct{ requestFlags }

func (c *scoreCommand) Help() string {
	return `Example: echo '{"history":["31","1029"],"candidates":["7","8"]}' | infer score --model shop.model`
}

func (c *scoreCommand) Run(ctx context.Context, console *console) error {
	return c.answerAll(ctx, console, func(m *model.Model) (answerer, error) { return m.ScoreBatch, nil })
}
