package main

import (
	"cmp"
	"context"

	"github.com/transducer/transducer/model"
)

type recommendCommand struct {
	requestFlags
	Top    int    `default:"10" placeholder:"N" help:"How many items to give a request that does not say (default 10)."`
	Allow  string `placeholder:"FILE" help:"Recommend only the items in this file, one id a line."`
	Output string `enum:"jsonl,csv" default:"jsonl" placeholder:"jsonl|csv" help:"A JSON line for each request (the default), or a CSV row for each item."`
	seenFlag
	rankerFlag
}

func (c *recommendCommand) Help() string {
	return `Example: echo '{"history":["31","1029"]}' | infer recommend --model shop.model`
}

func (c *recommendCommand) Run(ctx context.Context, console *console) error {
	if c.Top < 1 {
		return usagef("--top must be at least 1")
	}
	var ranker *model.Model
	defer func() { closeIfOpen(ranker) }()
	return c.answerAll(ctx, console, c.Output, func(m *model.Model) (_ answerer, err error) {
		recommend := m.RecommendBatch
		if ranker, err = c.loadRanker(m, console); err != nil {
			return nil, err
		} else if ranker != nil {
			chain, err := model.NewChain(m, ranker)
			if err != nil {
				return nil, err
			}
			recommend = chain.RecommendBatch
		}
		var allowed *allowList
		if c.Allow != "" {
			allowed, err = readAllowList(c.Allow, m.Knows, console)
		}
		return func(ctx context.Context, requests []model.Request) ([]model.Reply, error) {
			for i := range requests {
				r := &requests[i]
				r.Top, r.Seen, r.Allow = cmp.Or(r.Top, c.Top), cmp.Or(r.Seen, c.seen()), allowed.narrow(r.Allow)
			}
			return recommend(ctx, requests)
		}, err
	})
}
