package model

import (
	"log/slog"
	"math"
	"slices"
	"sync"

	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/itemfeatures"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/vocab"
)

// blended is a model's blend, made ready to serve.
type blended struct {
	*blend.Blend
	history  *blend.Terms
	actions  *features.Actions
	unseen   *blend.Terms      // those under dropScoring, if some actions leave an item unseen
	scorings []engine.Scoring  // for keepScoring and dropScoring
	trending func() []int32    // the items in the order of the fallback
	leaders  [2]func() []int32 // and in that of each scoring's bias
	index    *itemfeatures.Index
	// fallbackTrends are the scores of a user with no known item.
	fallbackTrends func() []float32
}

// The values of a query's Scoring, besides 0 for the plain cosine.
const (
	keepScoring = iota + 1
	dropScoring
)

func newBlended(contents *modelfile.Contents) *blended {
	if contents.Blend == nil {
		return nil
	}
	return blendedWith(contents, contents.IndexItems())
}

// blendedWith takes the part that is slow to make, and that live counts leave as it is.
func blendedWith(contents *modelfile.Contents, index *itemfeatures.Index) *blended {
	items := contents.BlendItems()
	b := &blended{Blend: contents.Blend, actions: contents.Actions, index: index, history: blend.NewTerms(&contents.Blend.Keep.Served, items)}
	if contents.Actions.SomeLead() {
		b.unseen = blend.NewTerms(&b.Drop.Served, items)
	}
	for i, w := range []*blend.Weights{&b.Keep.Served, &b.Drop.Served} {
		b.scorings = append(b.scorings, engine.Scoring{Scale: w.Sequence(), Bias: w.Trends(items)})
		b.leaders[i] = sync.OnceValue(func() []int32 { return vocab.ByFalling(b.scorings[i].Bias) })
	}
	b.fallbackTrends = sync.OnceValue(func() []float32 { return b.Fallback.Served.Trends(items) })
	b.trending = sync.OnceValue(func() []int32 { return vocab.ByFalling(b.fallbackTrends()) })
	return b
}

func (b *blended) engineScorings() []engine.Scoring {
	if b == nil {
		return nil
	}
	return b.scorings
}

// prepare gives a query its scoring, the items that match its history and, if the user's own items may be recommended, the history that their terms come from.
func (b *blended) prepare(query *engine.Query, seen Seen, whole features.Events, timed bool) {
	if query.Scoring = dropScoring; seen == SeenKeep {
		query.Scoring = keepScoring
	}
	if !timed {
		whole.Times = nil
	}
	if seen == SeenKeep || b.unseen != nil {
		query.Own = whole
	}
	query.Matched, query.Matches = b.index.Matches(whole.Items, whole.Times)
	for i := range query.Matches {
		query.Matches[i] *= b.scorings[query.Scoring-1].Scale
	}
}

// addTerms computes a query's history terms, unless it has them or needs none.
func (b *blended) addTerms(query *engine.Query) {
	if len(query.Own.Items) == 0 || len(query.Terms) > 0 {
		return
	}
	history := blend.History{Items: query.Own.Items, Times: query.Own.Times, Now: query.Now, Acts: blend.Acts{Of: query.Own.Actions, Actions: b.actions}}
	if query.Scoring == keepScoring {
		query.TermItems, query.Terms = b.history.Append(query.TermItems, query.Terms, history)
	} else {
		query.TermItems, query.Terms = b.unseen.AppendActed(query.TermItems, query.Terms, history, true)
	}
}

// mergeOwn gives the user's own items, which a search scored apart, their places among those that it found. It uses up the OwnScores.
func mergeOwn(query *engine.Query) {
	slices.Sort(query.Excluded)
	own, found, values := query.Own.Items, query.Found, query.Values
	// A pass without surprises comes first, so that the reads of what other cores wrote overlap.
	scores, last, event := query.OwnScores, len(own)-1, len(own)-1
	for i, item := range query.TermItems { // the newest first
		for own[event] != item {
			event--
		}
		scores[last-i] = scores[event] + query.Terms[i]
	}
	for i, item := range query.TermItems {
		score, place := scores[last-i], len(found)
		beats := func(place int) bool { return score > values[place] || score == values[place] && item < found[place] }
		if score < -math.MaxFloat32 || place == query.Top && !beats(place-1) {
			continue
		}
		if _, excluded := slices.BinarySearch(query.Excluded, item); excluded {
			continue
		}
		if place < query.Top {
			found, values = append(found, 0), append(values, 0)
		}
		for place = len(found) - 1; place > 0 && beats(place-1); place-- {
			found[place], values[place] = found[place-1], values[place-1]
		}
		found[place], values[place] = item, score
	}
	query.Found, query.Values = found, values
}

// termsOf returns a function that gives an item's terms under a query, from its cosine.
func (c *call) termsOf(query *engine.Query) func(item int32, cosine float32) Terms {
	if query.Scoring == 0 {
		return func(item int32, cosine float32) Terms { return Terms{Sequence: cosine, Boost: boostOf(query, item)} }
	}
	c.blend.addTerms(query)
	scoring, history := c.blend.scorings[query.Scoring-1], make(map[int32]float32, len(query.Terms))
	for i, item := range query.TermItems {
		history[item] = query.Terms[i]
	}
	matches := make(map[int32]float32, len(query.Matches))
	for i, item := range query.Matched {
		matches[item] = query.Matches[i]
	}
	return func(item int32, cosine float32) Terms {
		return Terms{Sequence: scoring.Scale*cosine + matches[item], Trend: scoring.Bias[item], History: history[item], Boost: boostOf(query, item)}
	}
}

func (t Terms) sum() float32 { return t.Sequence + t.Trend + t.History + t.Boost }

// overlay opens the model's network with other items and counts. Evaluation replays days so.
func (m *Model) overlay(contents *modelfile.Contents) (*Model, error) {
	owner := *servedBy(m.slot.Current())
	owner.blend = newBlended(contents)
	owner.rules, _ = newItemRules(contents, "") // only a condition can be wrong
	slot, err := m.slot.Overlay(contents, owner.blend.engineScorings(), &owner)
	return &Model{slot: slot, logger: slog.New(slog.DiscardHandler)}, err
}
