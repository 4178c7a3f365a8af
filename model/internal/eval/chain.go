package eval

import (
	"cmp"
	"context"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/modelfile"
)

// Lister says which list each case of a split is to get.
type Lister struct {
	Retriever, Ranker *model.Model // the second may be nil
	Protocol
	Top int
}

// Each visits every case that a retriever can answer, by its index, with its reply. Under a date, a blend's counts and items move on each day, as do a ranker's tallies.
func (l Lister) Each(ctx context.Context, split *dataset.Split, visit func(index int, reply *model.Reply)) error {
	own, log := inside.Contents(l.Retriever), split.Log
	rankerOn := replayRanker(l.Ranker, log)
	return replay(own, log, daysOf(split), func(contents *modelfile.Contents, day day) (err error) {
		m := l.Retriever
		if contents != own {
			if m, err = inside.Overlay(m, contents); err != nil {
				return err
			}
			defer func() { err = cmp.Or(err, m.Close()) }()
		}
		recommend := m.RecommendBatch
		if l.Ranker != nil {
			ranker, err := rankerOn(day.start)
			if err != nil {
				return err
			}
			if ranker != l.Ranker {
				defer func() { _ = ranker.Close() }() // which frees only its plans
			}
			chain, err := model.NewChain(m, ranker)
			if err != nil {
				return err
			}
			recommend = chain.RecommendBatch
		}
		toModel := contents.Vocabulary.FindAll(log.Items)
		known := func(item int32) bool { return toModel[item] != features.Unknown }
		var requests []model.Request
		var asked []int
		entries := 0
		for i, index := range day.cases {
			c := &split.Cases[index]
			if request := Request(log, c, known, l.SeenWindow); len(request.History) > 0 || contents.Vocabulary.Counts != nil {
				request.Seen, request.Top, request.Context = l.Seen, l.Top, ContextOf(log, c.Held, 0)
				requests, asked, entries = append(requests, request), append(asked, index), entries+len(request.History)+l.Top
			}
			if entries < entriesAtOnce/4 && i < len(day.cases)-1 {
				continue
			}
			replies, err := recommend(ctx, requests)
			if err != nil {
				return err
			}
			for i := range replies {
				if replies[i].Err != nil {
					return replies[i].Err
				}
				visit(asked[i], &replies[i])
			}
			requests, asked, entries = nil, nil, 0
		}
		return nil
	})
}

// replayRanker returns what gives a ranker, which may be nil, the tallies of each day in turn. Any other model than that one is to be closed.
func replayRanker(ranker *model.Model, log *dataset.Log) func(day int64) (*model.Model, error) {
	if ranker == nil || inside.Contents(ranker).Tallies == nil || !inside.Contents(ranker).Timed {
		return func(int64) (*model.Model, error) { return ranker, nil }
	}
	own := inside.Contents(ranker)
	replay := TallyReplay{Tallies: own.Tallies, Schema: own.Schema, Log: log, Lacks: Uncounted(own, log)}
	return func(day int64) (_ *model.Model, err error) {
		contents := *own
		if contents.Tallies, err = replay.Before(day); err != nil || contents.Tallies == own.Tallies {
			return ranker, err
		}
		return inside.Overlay(ranker, &contents)
	}
}

// ContextOf gives an event's cells as a request's context. A ranker takes only those that it knows.
func ContextOf(log *dataset.Log, events dataset.History, event int) map[string]string {
	context := map[string]string{}
	for column, cell := range events.Slice(event, event+1).Cells {
		context[log.Options.Columns[column]] = log.Columns[column][cell]
	}
	return context
}

// Rerank returns how a chain does, given how its retriever did alone. Beyond the candidates, the ranks are the same.
func (s *Set) Rerank(ctx context.Context, retriever, ranker *model.Model, alone *Ranked) (*Ranked, error) {
	chained := *alone
	chained.Outcome = s.newOutcome(len(alone.bestPlaces), alone.catalogue)
	chained.Ranks = slices.Clone(alone.Ranks)
	e := &evaluator{Set: s, Ranked: &chained}
	lister := Lister{retriever, ranker, s.Protocol, max(inside.Contents(ranker).Schema.Retriever.Candidates, s.Listed)}
	return &chained, lister.Each(ctx, s.Split, func(index int, reply *model.Reply) { e.readList(index, reply.Items) })
}
