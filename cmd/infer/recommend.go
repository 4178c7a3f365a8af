package main

import (
	"cmp"
	"context"

	"github.com/transducer/transducer/model"
)

// listFlags are those of the commands that answer with lists of items.
type listFlags struct {
	Top       int    `default:"10" placeholder:"N" help:"How many items to give a request that does not say (default 10)."`
	Allow     string `placeholder:"FILE" help:"Give only the items in this file, one id a line."`
	WhereItem string `placeholder:"EXPR" help:"Give only the items that meet a condition on the catalogue's columns, such as 'in_stock && price < 20'."`
	Output    string `enum:"jsonl,csv" default:"jsonl" placeholder:"jsonl|csv" help:"A JSON line for each request (the default), or a CSV row for each item."`
}

// answerLists is answerAll with the flags laid under each request.
func (f listFlags) answerLists(ctx context.Context, source requestFlags, console *console, start func(*model.Model) (answerer, error)) error {
	if f.Top < 1 {
		return usagef("--top must be at least 1")
	}
	source.whereItem = f.WhereItem
	return source.answerAll(ctx, console, f.Output, func(m *model.Model) (answerer, error) {
		var allowed *allowList
		answer, err := start(m)
		if err == nil && f.Allow != "" {
			allowed, err = readAllowList(f.Allow, m.Knows, console)
		}
		return func(ctx context.Context, requests []model.Request) ([]model.Reply, error) {
			for i := range requests {
				r := &requests[i]
				r.Top, r.Allow = cmp.Or(r.Top, f.Top), allowed.narrow(r.Allow)
			}
			return answer(ctx, requests)
		}, err
	})
}

type recommendCommand struct {
	requestFlags
	listFlags
	seenFlag
	rankerFlag
}

func (c *recommendCommand) Help() string {
	return `Example: echo '{"history":["31","1029"]}' | infer recommend --model shop.model`
}

func (c *recommendCommand) Run(ctx context.Context, console *console) error {
	var ranker *model.Model
	defer func() { closeIfOpen(ranker) }()
	return c.answerLists(ctx, c.requestFlags, console, func(m *model.Model) (_ answerer, err error) {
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
		return func(ctx context.Context, requests []model.Request) ([]model.Reply, error) {
			for i := range requests {
				requests[i].Seen = cmp.Or(requests[i].Seen, c.seen())
			}
			return recommend(ctx, requests)
		}, nil
	})
}
