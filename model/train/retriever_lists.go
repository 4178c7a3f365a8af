package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/features"
)

// retrieve makes the lists. A stand-in is brought up to date between periods, as a nightly job keeps the
// retriever: a ranker that learnt to make up for a stale one would overcorrect a fresh one.
func (t *Trainer) retrieve(ctx context.Context) (err error) {
	r, logger := t.retrieval, t.lease.Logger
	if r == nil || r.lists != nil {
		return nil
	}
	retriever, lists := r.retriever, make([]candidateList, len(r.unseen.Cases))
	if id := retriever.Describe().ID; r.standsIn {
		logger.Info(fmt.Sprintf("the retriever %s has learnt most of the events that the ranker needs its candidates for, so a stand-in with its settings is trained without the newest %d",
			id, eventsFrom(r.all, r.firsts)))
		if retriever, err = t.trainStandIn(ctx, nil, casesFrom(r.all, r.firsts)); err != nil {
			return fmt.Errorf("training a stand-in for the retriever: %w", err)
		}
	} else {
		logger.Info(fmt.Sprintf("the retriever %s has not learnt %d of the events, so the ranker learns from its candidates for those", id, eventsFrom(r.all, r.firsts)))
	}
	start := int64(math.MinInt64)
	for _, end := range append(slices.Clone(r.periods), math.MaxInt64) {
		var indices []int
		period := r.unseen.Filter(func(i int) bool {
			if day := r.unseen.Cases[i].Day; day < start || day >= end {
				return false
			}
			indices = append(indices, i)
			return true
		})
		if len(indices) > 0 && start != math.MinInt64 {
			earlier := r.all.Divide(func(_ int, events dataset.History) int {
				return firstAt(events.Times, slices.MinFunc(period.Cases, byDay).Day)
			})
			earlier.Holdout = dataset.HoldoutNone
			if retriever, err = t.trainStandIn(ctx, retriever, earlier); err != nil {
				return fmt.Errorf("fine-tuning the retriever's stand-in: %w", err)
			}
		}
		if err := t.list(ctx, retriever, period, func(i int, list candidateList) { lists[indices[i]] = list }); err != nil {
			return err
		}
		start = end
	}
	r.retriever, r.lists = retriever, lists
	return t.weighLists()
}

// weighLists readies the lists for the network, which starts from the retriever's logit and the lift, and learns what both miss.
func (t *Trainer) weighLists() error {
	r, isNew := t.retrieval, t.contents.Provenance.From == ""
	if isNew || t.contents.Schema.Retriever.UsesTallies() {
		if err := r.tallyLists(t.contents.Schema); err != nil {
			return err
		}
	}
	if r.calibration = r.calibrate(t.given, 0); isNew {
		if err := t.weighTallies(); err != nil {
			return err
		}
	}
	r.calibration = r.calibrate(t.given, t.contents.Schema.Retriever.Lift)
	return nil
}

func byDay(a, b dataset.Case) int { return cmp.Compare(a.Day, b.Day) }

// trainStandIn trains a model like the retriever on a split, or fine-tunes an earlier stand-in.
func (t *Trainer) trainStandIn(ctx context.Context, earlier *model.Snapshot, split *dataset.Split) (_ *model.Snapshot, err error) {
	like := contentsOf(t.options.Retriever)
	options := Options{Options: model.Options{Backend: t.lease.Device}, Seen: like.Provenance.Seen}
	var trainer *Trainer
	if earlier != nil {
		if trainer, err = FineTune(earlier, FineTuneConfig(earlier), split, Tuning{}, options); errors.As(err, &nothingToTrain{}) {
			return earlier, nil
		}
	} else {
		trainer, err = newLike(standInConfig(like), split, options, like.Contents)
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, trainer.Close()) }()
	if err := trainer.Fit(ctx, nil); err != nil {
		return nil, err
	}
	return trainer.Snapshot()
}

// standInConfig repeats a retriever's training. Fine-tuning and an import keep no record of how long that was, so it is found again.
func standInConfig(like contents) model.Config {
	const mostEpochs, patience = 40, 3
	config := like.Config
	switch provenance := like.Provenance; {
	case provenance.From != "" || provenance.Holdout == "":
		config.Epochs, config.Patience, config.Refit = mostEpochs, patience, false
		if auto, _ := model.Preset("auto"); config.Blend {
			config.Rate = auto.Rate
		}
	case provenance.BestEpoch > 0:
		config.Epochs, config.Patience, config.Refit = provenance.BestEpoch, 0, false
	}
	return config
}

// list asks a retriever about each of a split's cases. A fallback has no scores, and gives no list.
func (t *Trainer) list(ctx context.Context, retriever *model.Snapshot, split *dataset.Split, keep func(index int, list candidateList)) error {
	m, err := retriever.Open(model.Options{Backend: t.lease.Device})
	if err != nil {
		return err
	}
	scale := float32(1)
	if about := m.Describe(); about.Blend == nil {
		scale = 1 / about.Config.Temperature
	}
	err = eval.Lister{Retriever: m, Top: chainDepth}.Each(ctx, split, func(index int, reply *model.Reply) {
		if reply.Fallback != "" || len(reply.Items) == 0 {
			return
		}
		list, sum := candidateList{items: make([]int32, len(reply.Items)), logits: make([]float32, len(reply.Items))}, 0.0
		for i, scored := range reply.Items {
			list.items[i], list.logits[i] = features.Find(split.Log.Items, scored.Item), scale*(scored.Score-reply.Items[0].Score)
			sum += math.Exp(float64(list.logits[i]))
		}
		for i := range list.logits {
			list.logits[i] -= float32(math.Log(sum))
		}
		keep(index, list)
	})
	return errors.Join(err, m.Close())
}

// evaluate is [Evaluate] for a model in training. Unless r is nil, that is a ranker, and its chain is measured.
func (r *retrieval) evaluate(ctx context.Context, m *model.Model, split *dataset.Split, options EvalOptions) (*Report, error) {
	if r == nil {
		return Evaluate(ctx, m, split, options)
	}
	retriever, err := r.retriever.Open(model.Options{Beside: m})
	if err != nil {
		return nil, err
	}
	options.Ranker = m
	report, err := Evaluate(ctx, retriever, split, options)
	return report, errors.Join(err, retriever.Close())
}
