package eval

import (
	"cmp"
	"context"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/itemfeatures"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/vocab"
)

// Examples turns a split's cases into what a blend is fitted on. The model's network must not have been
// trained on them. contents is the model's own or has another blend, and vectors are its items' unit vectors.
func Examples(ctx context.Context, m *model.Model, contents *modelfile.Contents, vectors []float32, split *dataset.Split) (examples []*blend.Example, err error) {
	users, err := embedCases(ctx, m, split)
	if err != nil {
		return nil, err
	}
	dim, log := contents.Shape.Dim, split.Log
	vectors = vectors[arch.FirstItemRow*dim:]
	err = replay(contents, log, daysOf(split), func(contents *modelfile.Contents, day day) error {
		vocabulary := contents.Vocabulary
		if contents.Blend.Counts.Empty() {
			return nil
		}
		sampler, toModel := blend.NewSampler(contents.BlendItems(), vocabulary.Retired), vocabulary.FindAll(log.Items)
		actions, matcher := contents.Actions.FindAll(log.Actions), contents.IndexItems()
		known := func(h dataset.History) features.Events {
			events := features.Events{Times: slices.Clone(h.Times)}
			for event, item := range h.Items {
				events.Items, events.Actions = append(events.Items, toModel[item]), append(events.Actions, features.Unknown)
				if h.Actions != nil {
					events.Actions[event] = actions[h.Actions[event]]
				}
			}
			return contents.Features().Known(events)
		}
		for _, index := range day.cases {
			c, user := &split.Cases[index], users[index]
			past, targets := known(c.History), known(dataset.History{Items: c.Targets, Times: make([]int64, len(c.Targets))}).Items
			if len(past.Items) == 0 || len(targets) == 0 {
				continue
			}
			history := blend.History{Items: past.Items, Acts: blend.Acts{Of: past.Actions, Actions: contents.Actions}}
			if log.Timed && contents.Timed {
				history.Times, history.Now = past.Times, c.Now
			}
			likeness, likest := matchesOf(matcher, history)
			examples = append(examples, sampler.Example(history, targets, slices.Concat(user.nearest, likest), func(item int32) (cosine float32) {
				if cosine = likeness[item]; int(item)*dim < len(vectors) {
					for i, value := range user.vector {
						cosine += value * vectors[int(item)*dim+i]
					}
				}
				return cosine
			}))
		}
		return ctx.Err()
	})
	return examples, err
}

// matchesOf returns what is added to the cosines of some items, and the few that get the most.
func matchesOf(matcher *itemfeatures.Index, history blend.History) (likeness map[int32]float32, likest []int32) {
	items, values := matcher.Matches(history.Items, history.Times)
	likeness = make(map[int32]float32, len(items))
	for _, i := range vocab.ByFalling(values) {
		if likeness[items[i]] = values[i]; len(likest) < blend.Nearest/2 {
			likest = append(likest, items[i])
		}
	}
	return likeness, likest
}

// embedded is what the network alone makes of a case. It is empty if the network knows nothing of its history.
type embedded struct {
	vector  []float32
	nearest []int32
}

func embedCases(ctx context.Context, m *model.Model, split *dataset.Split) (users []embedded, err error) {
	plain := inside.Contents(m)
	network, err := inside.WithoutBlend(m)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, network.Close()) }()
	spec, toModel := plain.Features(), plain.Vocabulary.FindAll(split.Log.Items)
	reads := func(item int32) bool { return spec.Reads(toModel[item]) }
	for cases := range slices.Chunk(split.Cases, max(entriesAtOnce/8/plain.Shape.MaxLen, 1)) {
		requests := make([]model.Request, len(cases))
		for i := range cases {
			requests[i] = Request(split.Log, &cases[i], reads, plain.Shape.MaxLen)
			requests[i].Top, requests[i].Seen = blend.Nearest, model.SeenDrop
		}
		vectors, err := network.EmbedBatch(ctx, requests)
		if err != nil {
			return nil, err
		}
		lists, err := network.RecommendBatch(ctx, requests)
		if err != nil {
			return nil, err
		}
		for i, list := range lists {
			var user embedded
			if len(requests[i].History) > 0 {
				if err := cmp.Or(list.Err, vectors[i].Err); err != nil {
					return nil, err
				}
				user.vector, user.nearest = vectors[i].Vector, make([]int32, len(list.Items))
				plain.Vocabulary.FindEach(user.nearest, func(place int) string { return list.Items[place].Item })
			}
			users = append(users, user)
		}
	}
	return users, nil
}
