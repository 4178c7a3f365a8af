package train

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/learnt"
)

// tallyLists gives each list the terms of tallies as they stood on its morning, so that they hold none of its targets.
func (r *retrieval) tallyLists(schema *features.Schema) (err error) {
	log, order := r.all.Log, make([]int, len(r.lists))
	replay := eval.TallyReplay{Schema: schema, Log: log, Lacks: func(user, event int) bool {
		return event >= r.firsts[user] && event < len(r.all.Train(user).Items)
	}}
	if replay.Tallies, err = eval.Tally(nil, schema, log, func(user, event int, _ int64) bool { return event < r.firsts[user] }); err != nil {
		return err
	}
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(r.unseen.Cases[a].Day, r.unseen.Cases[b].Day) })
	for _, index := range order {
		c, list := &r.unseen.Cases[index], &r.lists[index]
		tallies, err := replay.Before(c.Day)
		if err != nil {
			return err
		}
		list.tallied = tallies.Terms(len(c.History.Items), func(event int) string { return log.Items[c.History.Items[event]] }, list.ids(log))
	}
	return nil
}

// weighTallies chooses a new ranker's weights for its tallies. They need no training, so every list that it may learn from can judge them.
func (t *Trainer) weighTallies() error {
	r := t.retrieval
	split, err := casesFrom(t.given, r.firsts).Targeting(r.targets...)
	if err != nil {
		return err
	}
	split = split.Filter(func(i int) bool { return r.find(&split.Cases[i]) >= 0 })
	trials := t.trials(func(lift, rate float32) features.Weights { return features.Weights{Lift: lift, Rate: rate} })
	split = sampled(split, weighedCases)
	for i := range split.Cases {
		c := &split.Cases[i]
		for list, next := r.lists[r.find(c)], 0; next < len(trials); next++ {
			trials[next].add(list, c.Targets, nil, r.calibration.slope)
		}
	}
	best, _ := bestTrial(split, trials)
	t.contents.Schema = t.contents.Schema.Clone()
	weights := &t.contents.Schema.Retriever.Weights
	weights.Lift, weights.Rate = best.Lift, best.Rate
	return t.tally(t.contents.Learnt)
}

// weighedCases bounds the cases that judge those weights.
const weighedCases = 20_000

// tally brings a ranker's tallies up to date with the stage's events, validation's included. learnt is what the network will have learnt.
func (t *Trainer) tally(learnt *learnt.Record) (err error) {
	c, log := &t.contents.Contents, t.split.Log
	if c.Schema == nil || c.Schema.Retriever == nil {
		return nil
	}
	if !c.Schema.Retriever.UsesTallies() {
		c.Tallies, c.Counted = nil, nil
		return nil
	}
	counted, lacks := cmp.Or(c.Counted, c.Learnt), eval.Uncounted(c, log)
	if c.Tallies == nil {
		counted = nil
	}
	c.Tallies, err = eval.Tally(c.Tallies, c.Schema, log, func(user, event int, _ int64) bool {
		return event < len(t.split.Train(user).Items) && lacks(user, event)
	})
	c.Counted = counted.With(eval.EventsOf(log), func(chosen []bool, user int) []bool {
		return selection{}.appendTo(chosen, user, len(t.split.Train(user).Items))
	})
	if c.Counted.Equal(learnt) {
		c.Counted = nil
	}
	return err
}

// ids are empty for items that the log lacks.
func (l *candidateList) ids(log *dataset.Log) []string {
	ids := make([]string, len(l.items))
	for place, item := range l.items {
		if item != features.Unknown {
			ids[place] = log.Items[item]
		}
	}
	return ids
}
