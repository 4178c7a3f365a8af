package eval

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
)

// basketTargets is the number of targets from which one long list is cheaper than a search for each.
const basketTargets = 3

// roundEntries bounds the events of a round's histories, and the items of its lists.
const roundEntries = 1 << 18

// round is some cases on their way through a model.
type round struct {
	cases    []int
	events   []model.Event
	items    []int32           // of those, as the model numbers them
	numbered []inside.Numbered // of each case
	requests []model.Request   // of each case; Top is that of its list, or 0
	replies  []model.Reply     // of those that have a list
	listed   []int             // their places among the cases
}

// rankCases keeps three rounds under way: one's requests are made while the device lists for the next and ranks for the third.
// A device never joins those two kinds of call, so its batches, on which a score's last bits can depend, are the same in every run.
func (e *evaluator) rankCases(ctx context.Context, cases []int) error {
	const underWay = 3
	group, ctx := errgroup.WithContext(ctx)
	free, asked, listed := make(chan *round, underWay), make(chan *round, underWay), make(chan *round, underWay)
	for range underWay {
		free <- &round{}
	}
	group.Go(func() error {
		defer close(asked)
		for _, alike := range e.byTop(cases) {
			for len(alike) > 0 {
				select {
				case r := <-free:
					alike = e.ask(r, alike)
					asked <- r
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		}
		return nil
	})
	group.Go(func() error {
		defer close(listed)
		for r := range asked {
			if err := e.list(ctx, r); err != nil {
				return err
			}
			listed <- r
		}
		return nil
	})
	group.Go(func() error {
		for r := range listed {
			if err := e.rank(ctx, r); err != nil {
				return err
			}
			free <- r
		}
		return nil
	})
	return group.Wait()
}

// top is the length of a case's list: what coverage looks at, or enough to find a basket's targets in.
func (e *evaluator) top(index int) int {
	if e.first[index+1]-e.first[index] >= basketTargets {
		return MaxCutoff
	}
	return e.Listed
}

// byTop parts the cases with short lists from those with long ones, since a batch spends on each list the memory and time of its longest.
func (e *evaluator) byTop(cases []int) [2][]int {
	short, long := make([]int, 0, len(cases)), []int(nil)
	for _, index := range cases {
		if e.top(index) == MaxCutoff {
			long = append(long, index)
		} else {
			short = append(short, index)
		}
	}
	return [...][]int{short, long}
}

// ask fills a round with the first of some cases, and returns the others.
func (e *evaluator) ask(r *round, cases []int) []int {
	const perEvent = 20 * time.Nanosecond
	starts, items := []int{0}, 0
	for _, index := range cases {
		events := len(e.Split.Cases[index].History.Items)
		if starts, items = append(starts, starts[len(starts)-1]+events), items+max(e.top(index), MainCutoff); max(starts[len(starts)-1], items) >= roundEntries {
			break
		}
	}
	count, events := len(starts)-1, starts[len(starts)-1]
	r.cases, r.requests, r.events = cases[:count], number.Resized(r.requests, count), slices.Grow(r.events[:0], events)
	r.numbered, r.items = number.Resized(r.numbered, count), slices.Grow(r.items[:0], events)
	spread.Aside(count, time.Duration(events)*perEvent, func(first, end int) {
		for i := first; i < end; i++ {
			c, request := &e.Split.Cases[cases[i]], &r.requests[i]
			items := r.items[starts[i]:starts[i+1]]
			for event, item := range c.History.Items { // alone, so that the waits for memory overlap
				items[event] = e.toModel[item]
			}
			*request = requestIn(r.events[starts[i]:starts[i]:starts[i+1]], e.Split.Log, c, e.knows, e.SeenWindow)
			request.Seen, request.Top = e.Seen, e.top(cases[i])
			items = slices.DeleteFunc(items, func(item int32) bool { return item == features.Unknown })
			r.numbered[i] = inside.Numbered{Vocabulary: e.vocabulary, History: items[len(items)-len(request.History):], WantsList: true}
			inside.Number(request, &r.numbered[i])
		}
	})
	return cases[count:]
}

// answers is false where an imported model would fall back on popular items, of which it has none.
func (e *evaluator) answers(request *model.Request) bool {
	return len(request.History) > 0 || e.vocabulary.Counts != nil
}

func (e *evaluator) list(ctx context.Context, r *round) (err error) {
	requests := r.requests
	r.listed = r.listed[:0]
	for i := range r.requests {
		if r.requests[i].Top > 0 && e.answers(&r.requests[i]) {
			r.listed = append(r.listed, i)
		}
	}
	if len(r.listed) < len(requests) {
		requests = make([]model.Request, len(r.listed))
		for i, place := range r.listed {
			requests[i] = r.requests[place]
		}
	}
	if r.replies, err = inTurn(&e.calling, func() ([]model.Reply, error) { return e.model.RecommendBatch(ctx, requests) }); err != nil {
		return err
	}
	for i := range r.replies {
		if r.replies[i].Err != nil {
			return r.replies[i].Err
		}
	}
	return nil
}

// rank reads a round's lists, and has the model rank each target that a short one lacks.
func (e *evaluator) rank(ctx context.Context, r *round) error {
	perList := time.Duration(e.Listed+MainCutoff) * 10 * time.Nanosecond
	spread.Aside(len(r.replies), time.Duration(len(r.replies))*perList, func(first, end int) {
		for i := first; i < end; i++ {
			if place := r.listed[i]; r.replies[i].Items == nil {
				e.readItems(r.cases[place], r.numbered[place].List)
			} else {
				e.readList(r.cases[place], r.replies[i].Items)
			}
		}
	})
	r.replies = nil
	requests, targets := make([]model.Request, 0, len(r.cases)), make([]int, 0, len(r.cases))
	for i, index := range r.cases {
		r.numbered[i].WantsList = false
		for place, item := range e.Split.Cases[index].Targets {
			if request, target := r.requests[i], e.first[index]+place; !e.canRecommend(item) {
				e.Unknown++
			} else if e.Ranks[target] == 0 && request.Top < MaxCutoff && e.answers(&request) {
				request.Top, request.Candidates = MaxCutoff, e.Split.Log.Items[item:][:1]
				requests, targets = append(requests, request), append(targets, target)
			}
		}
	}
	ranks, err := inTurn(&e.calling, func() ([]int32, error) { return inside.Rank(ctx, e.model, requests) })
	if err != nil {
		return err
	}
	for i, rank := range ranks {
		e.Ranks[targets[i]] = rank
	}
	return nil
}

// inTurn makes a call beside another or, where the model's queue has no room for both, after it.
func inTurn[V any](calling *sync.RWMutex, call func() (V, error)) (V, error) {
	calling.RLock()
	result, err := call()
	if calling.RUnlock(); !errors.Is(err, model.ErrOverloaded) {
		return result, err
	}
	calling.Lock()
	defer calling.Unlock()
	return call()
}
