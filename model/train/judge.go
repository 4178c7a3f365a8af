package train

import (
	"context"
	"slices"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
)

// These bound the host's memory in an evaluation.
const (
	casesAtOnce  = 8192
	listedAtOnce = 1 << 21
)

// basketTargets is the number of targets from which one long list is cheaper than a search for each.
const basketTargets = 3

const unknownItem = -1

// judge has one model rank the targets.
type judge struct {
	*targets
	outcome
	model          *model.Model
	contents       *core.Contents
	toModel        []int32 // the model's item for each of the log's, or unknownItem
	unknownTargets int

	queries  []core.Query
	queried  []int // the target of each query
	requests []model.Request
	listed   []int // the case of each request
}

// newJudge refuses a model that cannot be judged on these targets.
func (t *targets) newJudge(m *model.Model) (*judge, error) {
	contents, log := (*core.Engine)(m).Contents(), t.split.Log
	if contents.Signals != nil {
		return nil, errUnlikeModels
	}
	if err := t.options.checkLeak(contents.Provenance, t.split); err != nil {
		return nil, err
	}
	vocabulary := contents.Vocabulary
	j := &judge{
		targets: t, outcome: t.newOutcome(vocabulary.Len(), vocabulary.Len()-vocabulary.Retired),
		model: m, contents: contents, toModel: make([]int32, len(log.Items)),
	}
	for logItem, id := range log.Items {
		item, known := vocabulary.Find(id)
		if !known {
			item = unknownItem
		}
		j.toModel[logItem] = item
	}
	for _, c := range t.split.Cases {
		for _, target := range c.Targets {
			if !j.canRecommend(target) {
				j.unknownTargets++
			}
		}
	}
	if j.unknownTargets == len(j.ranks) {
		return nil, noKnownTarget(t.split, vocabulary.IDs[vocabulary.Retired])
	}
	return j, nil
}

func (j *judge) canRecommend(logItem int32) bool {
	return int(j.toModel[logItem]) >= j.contents.Vocabulary.Retired
}

func (j *judge) rank(ctx context.Context) error {
	listed := 0
	for i := range j.split.Cases {
		listed += j.ask(i)
		if len(j.queries) >= casesAtOnce || len(j.requests) >= casesAtOnce || listed >= listedAtOnce || i == len(j.split.Cases)-1 {
			if err := j.collect(ctx); err != nil {
				return err
			}
			listed = 0
		}
	}
	return nil
}

// ask queues what a case needs: the rank of each target, the start of its list, or
// a list long enough to find the targets in. It returns the list's length.
func (j *judge) ask(index int) (top int) {
	c := j.split.Cases[index]
	window := j.window(c)
	if len(window.Items) == 0 && j.contents.Vocabulary.Counts == nil {
		return 0 // an imported model has no popular items to fall back on
	}
	if len(c.Targets) >= basketTargets || len(window.Items) == 0 {
		top = maxCutoff
	} else {
		var excluded []int32
		if j.seen == model.SeenDrop {
			excluded = slices.Compact(slices.Sorted(slices.Values(window.Items)))
		}
		for i, target := range c.Targets {
			if j.canRecommend(target) {
				j.queries = append(j.queries, core.Query{Sequence: window, Excluded: excluded, Target: j.toModel[target]})
				j.queried = append(j.queried, j.first[index]+i)
			}
		}
		if j.options.brief {
			return 0
		}
		top = j.listLen()
	}
	request := model.Request{History: make([]model.Event, len(window.Items)), Now: time.Unix(window.Now, 0), Top: top, Seen: j.seen}
	for i, item := range window.Items {
		request.History[i] = model.Event{Item: j.contents.Vocabulary.IDs[item], Time: time.Unix(window.Times[i], 0)}
	}
	j.requests, j.listed = append(j.requests, request), append(j.listed, index)
	return top
}

func (j *judge) collect(ctx context.Context) error {
	replies, err := j.model.RecommendBatch(ctx, j.requests)
	if err != nil {
		return err
	}
	for i, reply := range replies {
		if reply.Err != nil {
			return reply.Err
		}
		j.readList(j.listed[i], reply.Items)
	}
	ranks, err := (*core.Engine)(j.model).Rank(ctx, j.contents, j.queries)
	if err != nil {
		return err
	}
	for i, rank := range ranks {
		j.ranks[j.queried[i]] = rank
	}
	j.queries, j.queried, j.requests, j.listed = nil, nil, nil, nil
	return nil
}

func (j *judge) readList(index int, list []model.Scored) {
	targetOf := map[string]int{}
	for i, target := range j.split.Cases[index].Targets {
		targetOf[j.split.Log.Items[target]] = j.first[index] + i
	}
	for i, scored := range list {
		if target, isTarget := targetOf[scored.Item]; isTarget {
			j.ranks[target] = int32(i + 1)
		}
		if j.bestPlaces != nil && i < j.listLen() {
			item, _ := j.contents.Vocabulary.Find(scored.Item)
			j.show(item, i+1)
		}
	}
}

// window returns what the model reads of a case's history: the newest events that it knows.
func (j *judge) window(c dataset.Case) batch.Sequence {
	events := min(len(c.History.Items), j.contents.Config.MaxLen)
	window := batch.Sequence{Items: make([]int32, events), Times: make([]int64, events), Now: c.Now}
	free := events
	for i := len(c.History.Items) - 1; i >= 0 && free > 0; i-- {
		if item := j.toModel[c.History.Items[i]]; item != unknownItem {
			free--
			window.Items[free], window.Times[free] = item, c.History.Times[i]
		}
	}
	window.Items, window.Times = window.Items[free:], window.Times[free:]
	if !j.contents.Provenance.Timed {
		clear(window.Times)
		window.Now = 0
	}
	return window
}
