package model

import (
	"context"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/engine"
)

// Embed returns a user's unit Vector. Its dot product with one of [Snapshot.ItemVectors] is their cosine:
// the item's score or, in a model with a blend, what its sequence term is a multiple of, but for any likeness of their features.
func (m *Model) Embed(ctx context.Context, request Request) (Reply, error) {
	return m.askOne(ctx, embedCall, request)
}

// EmbedBatch embeds each request's user. It treats errors as [Model.RecommendBatch] does.
func (m *Model) EmbedBatch(ctx context.Context, requests []Request) ([]Reply, error) {
	return m.ask(ctx, embedCall, requests)
}

type embedder struct{}

func (embedder) preprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	if _, err := c.resolve(request, "", query, reply); err != nil {
		return err
	}
	if len(query.Items) == 0 {
		return fieldf("history", noKnownItem)
	}
	reply.ignoreFilters(request, false)
	reply.ignore("boost", request.Boost != nil)
	reply.ignore("candidates", request.Candidates != nil)
	reply.ignore("explain", request.Explain)
	query.Mode = engine.EmbedMode
	return nil
}

func (embedder) postprocess(_ *call, _ *Request, query *engine.Query, reply *Reply) error {
	reply.Vector = query.Values
	return nil
}

// ItemVectors returns the ids of the items that may be recommended and that the network knows, and their unit vectors
// end to end, each of the model's Dim: the catalogue, for an index of one's own.
func (s *Snapshot) ItemVectors() (ids []string, vectors []float32, err error) {
	network := s.file.Network()
	if handlersOf(network)[embedCall] == nil {
		return nil, nil, errOnlyScores()
	}
	if vectors, err = network.UnitVectors(s.file.Weights); err != nil {
		return nil, nil, err
	}
	vocabulary, dim := s.file.Vocabulary, s.config.Dim
	for item := vocabulary.Retired; item < vocabulary.Len(); item++ {
		if s.file.HasVector(int32(item)) {
			copy(vectors[len(ids)*dim:], vectors[(arch.FirstItemRow+item)*dim:][:dim])
			ids = append(ids, vocabulary.IDs[item])
		}
	}
	return ids, vectors[:len(ids)*dim], nil
}
