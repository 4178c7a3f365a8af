package model

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/rules"
)

// Boost multiplies the odds of the items that meet a condition.
type Boost struct {
	Where string  `json:"where"`
	By    float64 `json:"by"` // from 1e-6 to 1e6; below 1 it demotes
}

// Diversify limits how many items of a reply share a value. An item counts towards each of its tags, and one without a value is not limited.
type Diversify struct {
	By  string `json:"by"`            // a column of the catalogue
	Max int    `json:"max,omitempty"` // by default 1
}

const largestBoost = 1e6

// checkRules refuses what is wrong with a request's rules on any model.
func (r *Request) checkRules() error {
	switch {
	case len(r.Where) > rules.MaxLength:
		return errLongRule("where", r.Where)
	case len(r.Boost) > engine.MaxBoosts:
		return errManyBoosts()
	case r.Diversify.Max < 0:
		return fieldf("diversify.max", "%d is negative", r.Diversify.Max)
	case r.Diversify.Max > 0 && r.Diversify.By == "":
		return errNoGroups()
	}
	for i, boost := range r.Boost {
		switch {
		case boost.Where == "":
			return fieldf(boostField(i, ".where"), "it is missing: give a condition such as brand == 'Acme'")
		case len(boost.Where) > rules.MaxLength:
			return errLongRule(boostField(i, ".where"), boost.Where)
		case !(boost.By >= 1/largestBoost && boost.By <= largestBoost):
			return errBoostFactor(i, boost.By)
		}
	}
	return nil
}

func errLongRule(field, text string) error {
	return fieldf(field, "it has %d bytes, and the limit is %d", len(text), rules.MaxLength)
}

func errManyBoosts() error {
	return fieldf("boost", "it has more than the limit of %d entries", engine.MaxBoosts)
}

func errBoostFactor(index int, by float64) error {
	return fieldf(boostField(index, ".by"), "%v is not a factor from 0.000001 to 1000000; to leave items out, use where", by)
}

func errNoGroups() error {
	return fieldf("diversify.by", "it is missing: name a column of the catalogue")
}

func boostField(index int, name string) string { return fmt.Sprintf("boost[%d]%s", index, name) }

// itemRules turns conditions into the masks of one version of a model.
type itemRules struct {
	*rules.Rules
	always  string // the model's Options.WhereItem
	plain   *rules.Cache[*engine.Mask]
	filters *rules.Cache[*engine.Mask] // whose masks are within that of always
}

func newItemRules(contents *modelfile.Contents, always string) (*itemRules, error) {
	ids := contents.Vocabulary.IDs
	r := &itemRules{rules.New(contents.Catalogue, ids), always, rules.NewCache[*engine.Mask](len(ids)), rules.NewCache[*engine.Mask](len(ids))}
	if _, err := r.filter(""); err != nil {
		return nil, invalid.Errorf("Options.WhereItem: %w", err)
	}
	return r, nil
}

// mask returns the items that meet a condition.
func (r *itemRules) mask(text string) (*engine.Mask, error) {
	key, now := keyOf(text, text)
	return r.plain.Get(key, func() (*engine.Mask, error) {
		set, err := r.Select(text, now)
		return engine.MaskOfSet(set), err
	})
}

// filter returns the items that a request with a where, which may be empty, can get. It is nil for all.
func (r *itemRules) filter(where string) (*engine.Mask, error) {
	switch {
	case where == "" && r.always == "":
		return nil, nil
	case where == "" || r.always == "":
		return r.mask(where + r.always)
	}
	always, err := r.mask(r.always)
	if err != nil {
		return nil, err
	}
	key, now := keyOf(where, where, r.always)
	return r.filters.Get(key, func() (*engine.Mask, error) {
		set, err := r.Select(where, now)
		if err != nil {
			return nil, err
		}
		return always.Within(set), nil
	})
}

// keyOf adds the minute to a cache's key, if one of some conditions may read the clock.
func keyOf(key string, conditions ...string) (_ string, now time.Time) {
	for _, text := range conditions {
		if strings.Contains(text, "now") {
			now = time.Now().Truncate(time.Minute)
			return key + "\x00" + strconv.FormatInt(now.Unix(), 10), now
		}
	}
	return key, now
}

// applyRules narrows a query's mask to its where, and gives it its boosts. The query must have its Scoring.
func (c *call) applyRules(request *Request, query *engine.Query) error {
	filter, err := c.rules.filter(request.Where)
	if err != nil {
		return fieldf("where", "%v", err)
	}
	query.Mask = c.allowed.within(query.Mask, filter)
	return c.applyBoosts(request, query)
}

func (c *call) applyBoosts(request *Request, query *engine.Query) error {
	for i, boost := range request.Boost {
		mask, err := c.rules.mask(boost.Where)
		if err != nil {
			return fieldf(boostField(i, ".where"), "%v", err)
		}
		query.Boosts = append(query.Boosts, engine.Boost{Mask: mask, By: c.scorePerLogit(query) * float32(math.Log(boost.By))})
	}
	return nil
}

// scorePerLogit is what a query's score gains when an item's odds grow by e. A blend's score is a logit, and a cosine is one times the temperature.
func (c *call) scorePerLogit(query *engine.Query) float32 {
	if query.Scoring > 0 {
		return 1
	}
	return c.about.Config.Temperature
}

// boostOf adds up a query's boosts of an item.
func boostOf(query *engine.Query, item int32) (sum float32) {
	for _, boost := range query.Boosts {
		if boost.Has(item) {
			sum += boost.By
		}
	}
	return sum
}
