package model

import (
	"context"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
)

var embedding = question{(*call).poseEmbed, (*call).answerEmbed}

// Embed returns a user's unit Vector. Its dot product with one of [Snapshot.ItemVectors] is that item's score.
func (m *Model) Embed(ctx context.Context, request Request) (Reply, error) {
	return m.askOne(ctx, embedding, request)
}

// EmbedBatch embeds each request's user. It treats errors as [Model.RecommendBatch] does.
func (m *Model) EmbedBatch(ctx context.Context, requests []Request) ([]Reply, error) {
	return m.ask(ctx, embedding, requests)
}

func (c *call) poseEmbed(request *Request, query *core.Query, reply *Reply) error {
	if err := refuseRanker(&c.Contents); err != nil {
		return err
	}
	if _, err := c.resolve(request, query, reply); err != nil {
		return err
	}
	if len(query.Items) == 0 {
		return arch.Fieldf("history", noKnownItem)
	}
	reply.ignoreFilters(request)
	reply.ignore("candidates", request.Candidates != nil)
	query.Mode = core.EmbedMode
	return nil
}

func (c *call) answerEmbed(query *core.Query, reply *Reply) { reply.Vector = query.Values }

// ItemVectors returns the ids of the items that may be recommended, and their unit vectors
// end to end, each of the model's Dim: the catalogue, for an index of one's own.
func (s *Snapshot) ItemVectors() (ids []string, vectors []float32, err error) {
	contents := s.core().Contents()
	if err := refuseRanker(&contents); err != nil {
		return nil, nil, err
	}
	table, err := s.core().File().Float32(s.core().Network().Items.Name)
	if err != nil {
		return nil, nil, err
	}
	dim, retired := contents.Config.Dim, contents.Vocabulary.Retired
	ids, vectors = slices.Clone(contents.Vocabulary.IDs[retired:]), slices.Clone(table[(arch.FirstItemRow+retired)*dim:])
	for vector := range slices.Chunk(vectors, dim) {
		var squares float64
		for _, value := range vector {
			squares += float64(value) * float64(value)
		}
		length := max(float32(math.Sqrt(squares)), arch.UnitNorm.Eps)
		for i := range vector {
			vector[i] /= length
		}
	}
	return ids, vectors, nil
}
