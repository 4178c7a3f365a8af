package eval

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/vocab"
)

// entriesAtOnce bounds the host's memory in an evaluation: the events of histories, and the items of lists.
const entriesAtOnce = 1 << 21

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
	model   *model.Model
	calling sync.RWMutex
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
		if err := e.rankCases(ctx, day.cases); err != nil || e.AmongUntrained == nil {
			return err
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

// itemsOf numbers a list's items as the model does.
func (e *evaluator) itemsOf(list []model.Scored) []int32 {
	items := make([]int32, len(list))
	e.vocabulary.FindEach(items, func(i int) string { return list[i].Item })
	return items
}

// placeTargets notes in ranks where a list has each of a case's targets.
func (e *evaluator) placeTargets(ranks []int32, index int, list []int32) {
	for i, target := range e.Split.Cases[index].Targets {
		if place := slices.Index(list, e.toModel[target]); place >= 0 && e.knows(target) {
			ranks[e.first[index]+i] = int32(place + 1)
		}
	}
}

func (e *evaluator) readList(index int, list []model.Scored) { e.readItems(index, e.itemsOf(list)) }

// readItems may be called for several cases at once.
func (e *evaluator) readItems(index int, items []int32) {
	e.placeTargets(e.Ranks, index, items)
	for i, item := range items[:min(len(items), e.Listed)] {
		if item != features.Unknown {
			e.show(item, i+1)
		}
	}
}
