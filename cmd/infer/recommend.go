package main

import (
	"cmp"
	"context"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/transducer/transducer/cmd/infer/internal/s3"
	"github.com/transducer/transducer/model"
)

// listFlags are those of the commands that answer with lists of items.
type listFlags struct {
	Top       int    `default:"10" placeholder:"N" help:"How many items to give a request that does not say (default 10)."`
	Allow     string `placeholder:"FILE" help:"Give only the items in this file, one id a line."`
	WhereItem string `placeholder:"EXPR" help:"Give only the items that meet a condition on the catalogue's columns, such as 'in_stock && price < 20'."`
	outputFlags
}

// answerLists gives use the output, and a job that lays the flags under each request.
func (f listFlags) answerLists(ctx context.Context, flags modelFlags, console *console, start func(*model.Model) (answerer, error), use func(job, replyWriter) error) error {
	if f.Top < 1 {
		return usagef("--top must be at least 1")
	}
	lists := job{flags, f.WhereItem, func(m *model.Model) (answerer, error) {
		var allowed *allowList
		answer, err := start(m)
		if err == nil && f.Allow != "" {
			allowed, err = readAllowList(ctx, f.Allow, m.Knows, console)
		}
		return func(ctx context.Context, requests []model.Request) ([]model.Reply, error) {
			for i := range requests {
				r := &requests[i]
				r.Top, r.Allow = cmp.Or(r.Top, f.Top), allowed.narrow(r.Allow)
			}
			return answer(ctx, requests)
		}, err
	}}
	return f.writeReplies(ctx, console, func(output replyWriter) error { return use(lists, output) })
}

type recommendCommand struct {
	modelFlags
	listFlags
	seenFlag
	rankerFlag
	Logs  []string     `sep:"none" placeholder:"LOG" help:"Read no requests, and answer for every user of these logs. They are read as the model's were."`
	Users historyFlags `embed:"" group:"Reading the logs of --logs:"`
	Files []string     `arg:"" optional:"" name:"requests" help:"A file with one JSON request a line. The default, or -, is standard input. After --logs, more logs."`
}

func (c *recommendCommand) Help() string {
	return `Example: echo '{"history":["31","1029"]}' | infer recommend --model shop.model

For every user: infer recommend --model shop.model --logs orders/ --out tonight.parquet`
}

func (c *recommendCommand) check() error {
	switch {
	case slices.Contains(c.Logs, ""):
		return usagef("--logs is empty")
	case c.Logs != nil && c.Out != "" && c.Out != "-" && slices.ContainsFunc(slices.Concat(c.Logs, c.Files), func(log string) bool { return isReadWith(log, c.Out) }):
		return usagef("--out %s is among the files of --logs, where the next run would read it as events", c.Out)
	case c.Logs != nil:
		return c.Users.check()
	case len(c.Files) > 1:
		return usagef("unexpected argument %s; logs need --logs", c.Files[1])
	case !reflect.ValueOf(c.Users).IsZero():
		return usagef("the flags for reading logs, such as --user and --where, need --logs; --where-item is a condition on items")
	}
	return nil
}

// isReadWith reports whether a file would be part of the log that a file, a folder or a pattern in S3 stands for.
func isReadWith(log, file string) bool {
	if wanted, parts := strings.Split(strings.TrimSuffix(log, "/"), "/"), strings.Split(file, "/"); isRemote(log) && len(parts) >= len(wanted) {
		if named := strings.Join(parts[:len(wanted)], "/"); s3.Matches(log, named) {
			log = named
		}
	}
	log, _ = filepath.Abs(log)
	file, _ = filepath.Abs(file)
	below, err := filepath.Rel(log, file)
	return err == nil && (below == "." || !slices.ContainsFunc(strings.Split(filepath.ToSlash(below), "/"), func(name string) bool { return name[0] == '.' || name[0] == '_' }))
}

func (c *recommendCommand) Run(ctx context.Context, console *console) error {
	if err := c.check(); err != nil {
		return err
	}
	var ranker *model.Model
	defer func() { closeIfOpen(ranker) }()
	start := func(m *model.Model) (_ answerer, err error) {
		recommend := m.RecommendBatch
		if ranker, err = c.loadRanker(ctx, m, console); err != nil {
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
	}
	return c.answerLists(ctx, c.modelFlags, console, start, func(lists job, output replyWriter) error {
		if c.Logs == nil {
			return lists.answerFile(ctx, cmp.Or(c.Files...), output, console)
		}
		return lists.run(ctx, console, func(m *model.Model, answer answerer) error {
			// A ranker's log was read as its retriever's, and may have actions too.
			defaults, err := rememberedForHistories(cmp.Or(c.Ranker, c.Model), cmp.Or(ranker, m).Describe().Provenance)
			if err != nil {
				return err
			}
			source, err := c.Users.read(ctx, slices.Concat(c.Logs, c.Files), defaults, console)
			if err != nil {
				return err
			}
			return answer.users(ctx, source, c.Top, output, console)
		})
	})
}
