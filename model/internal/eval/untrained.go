package eval

import (
	"context"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/vocab"
)

// OfUntrained picks from ranks those of the targets whose items the model's network was never trained on.
func (r *Ranked) OfUntrained(ranks []int32) (picked []int32) {
	for target, rank := range ranks {
		if r.untrained[target] {
			picked = append(picked, rank)
		}
	}
	return picked
}

// findUntrained marks those targets, which include the ones that a model does not know at all.
func (s *Set) findUntrained(vocabulary *vocab.Vocabulary) (untrained []bool) {
	toModel := vocabulary.FindAll(s.Split.Log.Items)
	for i := range s.Split.Cases {
		for _, target := range s.Split.Cases[i].Targets {
			untrained = append(untrained, toModel[target] < 0 || vocabulary.IsUntrained(toModel[target]))
		}
	}
	return untrained
}

// rankAmongUntrained ranks such targets of some cases on a shelf that has only untrained items.
func (e *evaluator) rankAmongUntrained(ctx context.Context, cases []int) error {
	var shelf []string
	for item, untrained := range e.vocabulary.Untrained {
		if untrained {
			shelf = append(shelf, e.vocabulary.IDs[item])
		}
	}
	cases = slices.DeleteFunc(slices.Clone(cases), func(index int) bool {
		return shelf == nil || !slices.Contains(e.untrained[e.first[index]:e.first[index+1]], true)
	})
	for cases := range slices.Chunk(cases, entriesAtOnce/MaxCutoff) {
		requests := make([]model.Request, len(cases))
		for i, index := range cases {
			requests[i] = Request(e.Split.Log, &e.Split.Cases[index], e.knows, e.SeenWindow)
			requests[i].Seen, requests[i].Top, requests[i].Allow = e.Seen, MaxCutoff, shelf
		}
		replies, err := e.model.RecommendBatch(ctx, requests)
		if err != nil {
			return err
		}
		for i, reply := range replies {
			if reply.Err != nil {
				return reply.Err
			}
			e.placeTargets(e.AmongUntrained, cases[i], e.itemsOf(reply.Items))
		}
	}
	return nil
}
