package eval

import (
	"cmp"
	"context"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/vocab"
)

// These bound the host's memory in an evaluation.
const (
	casesAtOnce   = 8192
	entriesAtOnce = 1 << 21 // of histories and lists
)

// basketTargets is the number of targets from which one long list is cheaper than a search for each.
const basketTargets = 3

// Ranked is how a model did.
type Ranked struct {
	*Outcome
	Items   int // that it can recommend
	Unknown int // targets that it cannot: misses
	// AmongUntrained, for a model with item features, has the rank of each untrained target among the untrained items.
	AmongUntrained []int32

	untrained  []bool // of each target
	vocabulary *vocab.Vocabulary
	toModel    []int32 // the model's item for each of the log's, or features.Unknown
}

func (r *Ranked) knows(logItem int32) bool { return r.toModel[logItem] != features.Unknown }

func (r *Ranked) canRecommend(logItem int32) bool {
	return int(r.toModel[logItem]) >= r.vocabulary.Retired
}

// evaluator has one model rank the targets.
type evaluator struct {
	*Set
	*Ranked
	model *model.Model

	singles, lists []model.Request // that wait to be sent
	targets, cases []int           // of each of those
	entries        int
}

// Rank has a model rank every target. Under a date, a blend's counts and items move on each day.
func (s *Set) Rank(ctx context.Context, m *model.Model) (*Ranked, error) {
	own, e := inside.Contents(m), &evaluator{Set: s, Ranked: &Ranked{Outcome: s.newOutcome(0, 0)}}
	if e.untrained = s.findUntrained(own.Vocabulary); own.ItemFeatures != nil && s.Listed > 0 {
		e.AmongUntrained = make([]int32, len(e.Ranks))
	}
	err := replay(own, s.Split.Log, daysOf(s.Split), func(contents *modelfile.Contents, day day) (err error) {
		if e.model = m; contents != own {
			if e.model, err = inside.Overlay(m, contents); err != nil {
				return err
			}
			defer func() { err = cmp.Or(err, e.model.Close()) }()
		}
		e.use(contents.Vocabulary)
		for i, index := range day.cases {
			e.ask(index)
			if max(len(e.singles), len(e.lists)) >= casesAtOnce || e.entries >= entriesAtOnce || i == len(day.cases)-1 {
				if err := e.collect(ctx); err != nil {
					return err
				}
			}
		}
		if e.AmongUntrained == nil {
			return nil
		}
		return e.rankAmongUntrained(ctx, day.cases)
	})
	if err == nil && e.Unknown == len(e.Ranks) {
		err = noKnownTarget(s.Split, own.Vocabulary.IDs[own.Vocabulary.Retired])
	}
	return e.Ranked, err
}

// use moves on to a vocabulary that starts with the one before.
func (e *evaluator) use(vocabulary *vocab.Vocabulary) {
	if vocabulary == e.vocabulary {
		return
	}
	e.vocabulary, e.toModel = vocabulary, vocabulary.FindAll(e.Split.Log.Items)
	e.Items, e.catalogue = vocabulary.Len()-vocabulary.Retired, vocabulary.Len()-vocabulary.Retired
	if e.Listed > 0 {
		e.bestPlaces = append(e.bestPlaces, make([]int32, vocabulary.Len()-len(e.bestPlaces))...)
	}
}

// ask queues what a case needs: the rank of each target and the start of its list, or a list long enough to find the targets in.
func (e *evaluator) ask(index int) {
	c, log := &e.Split.Cases[index], e.Split.Log
	request := Request(log, c, e.knows, e.SeenWindow)
	request.Seen, request.Top = e.Seen, MaxCutoff
	// An imported model has no popular items to fall back on.
	answered, inList := len(request.History) > 0 || e.vocabulary.Counts != nil, len(c.Targets) >= basketTargets
	for i, target := range c.Targets {
		if !e.canRecommend(target) {
			e.Unknown++
		} else if answered && !inList {
			single := request
			single.Candidates = log.Items[target:][:1]
			e.singles, e.targets, e.entries = append(e.singles, single), append(e.targets, e.first[index]+i), e.entries+len(request.History)
		}
	}
	if !inList {
		request.Top = e.Listed
	}
	if answered && request.Top > 0 {
		e.lists, e.cases, e.entries = append(e.lists, request), append(e.cases, index), e.entries+len(request.History)+request.Top
	}
}

func (e *evaluator) collect(ctx context.Context) error {
	replies, err := e.model.RecommendBatch(ctx, e.lists)
	if err != nil {
		return err
	}
	for i, reply := range replies {
		if reply.Err != nil {
			return reply.Err
		}
		e.readList(e.cases[i], reply.Items)
	}
	ranks, err := inside.Rank(ctx, e.model, e.singles)
	if err != nil {
		return err
	}
	for i, rank := range ranks {
		e.Ranks[e.targets[i]] = rank
	}
	e.singles, e.lists, e.targets, e.cases, e.entries = nil, nil, nil, nil, 0
	return nil
}

// placeTargets notes in ranks where a list has each of a case's targets.
func (e *evaluator) placeTargets(ranks []int32, index int, list []model.Scored) {
	targetOf := map[string]int{}
	for i, target := range e.Split.Cases[index].Targets {
		targetOf[e.Split.Log.Items[target]] = e.first[index] + i
	}
	for i, scored := range list {
		if target, isTarget := targetOf[scored.Item]; isTarget {
			ranks[target] = int32(i + 1)
		}
	}
}

func (e *evaluator) readList(index int, list []model.Scored) {
	e.placeTargets(e.Ranks, index, list)
	for i, scored := range list[:min(len(list), e.Listed)] {
		if item, known := e.vocabulary.Find(scored.Item); known {
			e.show(item, i+1)
		}
	}
}
