package serve

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/transducer/transducer/model"
)

// historyReaders is how many of a batch's histories are read at once, for a store across a network.
const historyReaders = 16

// query is a request, and the name of the model that it asks for, if any.
type query struct {
	model.Request
	name string
	err  error // why one of a batch could not be decoded
}

// answer is a reply, and the name of the model that gave it.
type answer struct {
	model.Reply
	name string
}

// modelCall is one of the things that a model can be asked.
type modelCall struct {
	ask                    func(*served, context.Context, model.Request) (model.Reply, error)
	readsHistory, readsTop bool
}

var (
	recommendCall = modelCall{ask: (*served).recommend, readsHistory: true, readsTop: true}
	scoreCall     = modelCall{ask: (*served).score, readsHistory: true}
	embedCall     = modelCall{ask: (*served).embed, readsHistory: true}
	similarCall   = modelCall{ask: (*served).similar, readsTop: true}
)

// admitList checks a list's length, and reserves its memory, before the list is made.
func (x *exchange) admitList(field string, length int) error {
	limit, units, each := length, "entries", bytesPerID
	switch field {
	case "history":
		limit, units, each = x.options.MaxHistory, "events", bytesPerEvent
	case "events":
		limit, units, each = x.options.MaxEvents, "events", 2*bytesPerEvent
	case "candidates":
		limit, each = x.options.MaxCandidates, bytesPerItem
	case "requests":
		limit, each = x.options.MaxBatch, bytesPerRequest
	}
	if length > limit {
		return tooLarge(field, "it has %d %s, and the limit is %d", length, units, limit)
	}
	return x.ticket.reserve(length * each)
}

// limitTop keeps the default number of items within the limit too.
func (s *Server) limitTop(m *served, top int, reserve func(bytes int) error) (int, error) {
	limit := s.options.MaxTop
	if top > limit && m.items() > limit {
		return 0, tooLarge("top", "it is %d, and the limit is %d", top, limit)
	}
	top = cmp.Or(top, min(model.DefaultTop, limit))
	return top, reserve(min(max(top, 0), limit)*bytesPerItem + m.chainDepth()*bytesPerCandidate)
}

// prepare chooses a request's model, and gives it the stored history if it has none.
func (x *exchange) prepare(ctx context.Context, call modelCall, q *query, reserve func(bytes int) error) (*served, error) {
	m, err := x.choose(q.name, q.User)
	if err != nil {
		return nil, err
	}
	top, err := x.limitTop(m, q.Top, reserve)
	if call.readsTop {
		q.Top = top
	}
	if err == nil && call.readsHistory {
		err = x.fillHistory(ctx, m, &q.Request, reserve)
	}
	return m, err
}

func (s *Server) needsStore(request *model.Request) bool {
	return s.options.Store != nil && request.History == nil && request.User != ""
}

func (s *Server) fillHistory(ctx context.Context, m *served, request *model.Request, reserve func(bytes int) error) (err error) {
	if s.needsStore(request) {
		request.History, err = s.storedHistory(ctx, request.User, reserve)
		m.dropUnknownActions(request.History)
	}
	return err
}

func (x *exchange) ask(ctx context.Context, call modelCall, q query) (_ answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, x.options.Timeout)
	defer cancel()
	if call.readsHistory && x.needsStore(&q.Request) {
		err = x.ticket.enterStore()
	}
	if err == nil {
		x.chosen, err = x.prepare(ctx, call, &q, x.ticket.reserve)
	}
	if x.ticket.leaveStore(); err != nil {
		return answer{}, err
	}
	reply, err := call.ask(x.chosen, ctx, q.Request)
	return x.chosen.answered(reply), err
}

// prepareAll returns each request's model, or leaves in it why it is invalid.
func (x *exchange) prepareAll(ctx context.Context, queries []query) ([]*served, error) {
	if slices.ContainsFunc(queries, func(q query) bool { return q.err == nil && x.needsStore(&q.Request) }) {
		if err := x.ticket.enterStore(); err != nil {
			return nil, err
		}
		defer x.ticket.leaveStore()
	}
	chosen := make([]*served, len(queries))
	var reserving sync.Mutex
	reserve := func(bytes int) error {
		reserving.Lock()
		defer reserving.Unlock()
		// Stored histories and long lists are no part of the body, so nothing else bounds their sum.
		if x.ticket.bytes+int64(bytes) > max(x.options.MaxMemory, DefaultOptions().MaxMemory) {
			return tooLarge("", "the batch's histories and replies need more than the memory for requests: send it in parts")
		}
		return x.ticket.reserve(bytes)
	}
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(historyReaders)
	for i := range queries {
		readers.Go(func() error {
			q := &queries[i]
			err := cmp.Or(q.err, reading.Err())
			if err == nil {
				chosen[i], err = x.prepare(reading, recommendCall, q, reserve)
			}
			if errors.Is(err, model.ErrInvalid) {
				q.err, chosen[i] = err, nil
			} else if err != nil {
				return within("requests", i, err)
			}
			return nil
		})
	}
	return chosen, readers.Wait()
}

// askBatch recommends for each request. A request that is invalid fails alone, and any other fault fails the batch.
func (x *exchange) askBatch(ctx context.Context, queries []query) ([]answer, error) {
	ctx, cancel := context.WithTimeout(ctx, x.options.Timeout)
	defer cancel()
	chosen, err := x.prepareAll(ctx, queries)
	if err != nil {
		return nil, err
	}
	answers := make([]answer, len(queries))
	for i, q := range queries {
		answers[i].User, answers[i].Err = q.User, q.err
	}
	for _, m := range x.models {
		var places []int
		var requests []model.Request
		for i := range queries {
			if chosen[i] == m {
				places, requests = append(places, i), append(requests, queries[i].Request)
			}
		}
		if requests == nil {
			continue
		}
		replies, err := m.recommendBatch(ctx, requests)
		if err != nil {
			return nil, err
		}
		for i, reply := range replies {
			answers[places[i]] = m.answered(reply)
		}
	}
	return answers, nil
}
