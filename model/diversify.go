package model

import (
	"cmp"
	"errors"
	"slices"

	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/rules"
)

// A diverse list is picked from so many times its length. A GPU's search slows as it lengthens, so only
// one that must be repeated takes all that it finds in one pass.
const searchedPerKept, leastSearched, leastSearchedAgain = 3, 32, 128

// errSearchAgain is what postprocessing returns once it has changed a query that the engine must run again.
var errSearchAgain = errors.New("search again")

// diversity picks a diverse list, best first, from the results of as many searches as that takes.
// Each leaves out the groups that are full, so the list is that of one pass down the whole ranking.
type diversity struct {
	quota      *rules.Quota
	top, items int
	sequence   features.Sequence // as it was before the engine gave it pages
	kept       []found
}

// diversify returns nil for a request that does not ask for it. Otherwise the query, which must be whole, gets a longer Top.
func (c *call) diversify(request *Request, query *engine.Query) (*diversity, error) {
	if request.Diversify.By == "" {
		return nil, nil
	}
	quota, err := c.rules.Quota(request.Diversify.By, cmp.Or(request.Diversify.Max, 1))
	if err != nil {
		return nil, fieldf("diversify.by", "%v", err)
	}
	d := &diversity{quota: quota, top: query.Top, items: c.Vocabulary.Len(), sequence: query.Sequence}
	query.Top = min(max(searchedPerKept*d.top, leastSearched), d.items)
	query.Excluded = slices.Clone(query.Excluded) // it shares the history's memory, and is to be sorted and to grow
	c.diverse.Store(query, d)
	return d, nil
}

// diversityOf returns what diversify did.
func (c *call) diversityOf(request *Request, query *engine.Query) *diversity {
	if request.Diversify.By == "" {
		return nil
	}
	d, _ := c.diverse.Load(query)
	return d.(*diversity)
}

// take admits what a query found. It then either gives the query the whole list, or narrows it and reports that it must search again.
func (d *diversity) take(query *engine.Query) (again bool) {
	if d == nil {
		return false
	}
	for i, item := range query.Found {
		if len(d.kept) < d.top && d.quota.Admit(item) {
			d.kept, query.Excluded = append(d.kept, found{item, query.Values[i]}), append(query.Excluded, item)
		}
	}
	if len(d.kept) < d.top && len(query.Found) == query.Top && query.Top < d.items {
		if query.Mask = query.Mask.Within(d.quota.Open()); query.Mask.Len() > 0 {
			query.Sequence, query.Top = d.sequence, min(max(query.Top, leastSearchedAgain), d.items)
			return true
		}
	}
	setFound(query, best(d.kept, d.top)) // a GPU's scores may differ a little from one search to the next
	return false
}

// repeat runs a search on the host until the list is whole.
func (d *diversity) repeat(query *engine.Query, search func()) {
	for search(); d.take(query); {
		search()
	}
}
