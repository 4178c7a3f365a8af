package model

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/vocab"
)

// itemsPerAllowed is how many items of a catalogue are searched for the cost of scoring
// and sorting one alone. An allow list that is shorter by this factor is not searched for.
const itemsPerAllowed = 64

var recommending = question{(*call).poseRecommend, (*call).answerRecommend}

// Recommend returns the best items for one user. A refused request gives a [*FieldError].
func (m *Model) Recommend(ctx context.Context, request Request) (Reply, error) {
	return m.askOne(ctx, recommending, request)
}

// RecommendBatch returns one reply for each request, in order. A refused request
// sets its reply's Err, and the others are served; the error is for the whole call.
func (m *Model) RecommendBatch(ctx context.Context, requests []Request) ([]Reply, error) {
	return m.ask(ctx, recommending, requests)
}

func (c *call) poseRecommend(request *Request, query *core.Query, reply *Reply) error {
	if err := refuseRanker(&c.Contents); err != nil {
		return err
	}
	seen, err := core.ChooseSeen(request.Seen, c.Contents.Provenance.Seen)
	if err != nil {
		return err
	}
	items, err := c.resolve(request, query, reply)
	if err != nil {
		return err
	}
	reply.ignore("candidates", request.Candidates != nil)
	if seen == SeenKeep {
		items = items[len(items):]
	}
	vocabulary := c.Contents.Vocabulary
	query.Excluded = appendKnown(items, vocabulary, request.Exclude)
	query.Top = min(cmp.Or(request.Top, DefaultTop), vocabulary.Len())
	switch allowed := query.Allowed; {
	case len(query.Items) == 0:
		return c.fallBack(query, reply)
	case allowed != nil && len(allowed) <= min(vocabulary.Len()/itemsPerAllowed, core.MaxCandidates):
		query.Mode, query.Candidates = core.ScoreMode, allowed
	default:
		query.Mode = core.TopKMode
	}
	return nil
}

func (c *call) answerRecommend(query *core.Query, reply *Reply) {
	if query.Mode == core.ScoreMode {
		c.keepBest(query)
	}
	if len(query.Found) > 0 {
		reply.Items = make([]Scored, len(query.Found))
	}
	for i, item := range query.Found {
		reply.Items[i] = c.scored(item, query.Values[i])
	}
}

func (c *call) scored(item int32, score float32) Scored {
	return Scored{Item: c.Contents.Vocabulary.IDs[item], Label: c.Contents.Vocabulary.Label(item), Score: score}
}

// keepBest turns the scores of a query's allowed items into what a search would have found.
func (c *call) keepBest(query *core.Query) {
	eligible, scores := c.eligibility(query), query.Values
	var places []int
	for place, item := range query.Candidates {
		if eligible(item) && !math.IsNaN(float64(scores[place])) {
			places = append(places, place)
		}
	}
	slices.SortFunc(places, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	query.Values = nil
	for _, place := range places[:min(len(places), query.Top)] {
		query.Found, query.Values = append(query.Found, query.Candidates[place]), append(query.Values, scores[place])
	}
}

// eligibility returns a query's filters as a function. It spoils the query's history.
func (c *call) eligibility(query *core.Query) func(item int32) bool {
	slices.Sort(query.Excluded)
	return func(item int32) bool {
		_, excluded := slices.BinarySearch(query.Excluded, item)
		_, allowed := slices.BinarySearch(query.Allowed, item)
		return !excluded && (allowed || query.Allowed == nil) && int(item) >= c.Contents.Vocabulary.Retired
	}
}

// fallBack answers a query that has no known event with the most popular items.
func (c *call) fallBack(query *core.Query, reply *Reply) error {
	if c.Contents.Vocabulary.Counts == nil {
		return arch.Fieldf("history", "%s, and the model has no counts of popular items to fall back on", noKnownItem)
	}
	reply.Fallback = "popular"
	eligible := c.eligibility(query)
	for _, item := range c.Contents.Vocabulary.Popular() {
		if !eligible(item) {
			continue
		}
		if reply.Items = append(reply.Items, c.scored(item, 0)); len(reply.Items) == query.Top {
			break
		}
	}
	return nil
}

// allowedItems resolves an allow list once for requests in a row that share it.
type allowedItems struct {
	ids   []string
	items []int32
}

// find returns the known items of a list, rising and without repeats, or nil for nil.
func (a *allowedItems) find(ids []string, vocabulary *vocab.Vocabulary) []int32 {
	if ids == nil {
		return nil
	}
	if len(ids) == 0 || len(ids) != len(a.ids) || &ids[0] != &a.ids[0] {
		items := appendKnown(make([]int32, 0, len(ids)), vocabulary, ids)
		slices.Sort(items)
		a.ids, a.items = ids, slices.Compact(items)
	}
	return a.items
}
