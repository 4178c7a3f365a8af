package serve

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/mounts"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
)

// ModelFile is one of the models of [OpenAll].
type ModelFile struct {
	// Name is what requests, replies and metrics call it: letters, digits, "_" and "-". A server's only model needs none.
	Name string
	Path string
	// Ranker, if set, is the file of a ranker that reorders the model's recommendations, as in a [model.Chain]. It too reloads by itself.
	Ranker string
	// Share is its weight in the split of the requests that name no model. If all are 0, the first model gets those.
	Share float64
}

var validName = regexp.MustCompile(`^[\w-]{1,64}$`)

func checkFiles(files []ModelFile) error {
	for i, file := range files {
		switch {
		case file.Name == "" && len(files) > 1:
			return invalidf("%s has no name, and each of several models needs one", file.Path)
		case file.Name != "" && !validName.MatchString(file.Name):
			return invalidf("%.80q is no name for a model: use at most 64 letters, digits, _ and -", file.Name)
		case slices.ContainsFunc(files[:i], func(other ModelFile) bool { return other.Name == file.Name }):
			return invalidf("two models are called %s", file.Name)
		case !(file.Share >= 0) || math.IsInf(file.Share, 0):
			return invalidf("the share of %s is %v, and must be a number of at least 0", file.Name, file.Share)
		}
	}
	if len(files) == 0 {
		return invalidf("there is no model to serve")
	}
	return nil
}

// served is a model as requests see it.
type served struct {
	loaded
	ranker  loaded
	chain   *model.Chain // nil without a ranker
	name    string
	key     uint64 // of the name
	share   float64
	metrics *modelMetrics
	counts  liveCounts
}

// loaded is a model on the device.
type loaded struct {
	model *model.Model
	file  *modelFile // nil if the model is the caller's
}

func load(ctx context.Context, files mounts.Table, path string, options model.Options) (loaded, error) {
	file := &modelFile{files: files, path: path}
	_, _ = file.changed() // before it is read, so that a change in between is seen
	snapshot, err := file.read()
	if err != nil {
		return loaded{}, err
	}
	if inside.File(snapshot).Schema != nil { // a ranker only scores what it is given
		options.WhereItem = ""
	}
	m, err := snapshot.Open(options)
	if err != nil {
		return loaded{}, err
	}
	if err := m.Warm(ctx); err != nil {
		return loaded{}, errors.Join(err, m.Close())
	}
	file.serving()
	return loaded{m, file}, nil
}

// addRanker leaves the ranker among the parts even if it does not suit, so that it is closed with them.
func (m *served) addRanker(ctx context.Context, path string, options model.Options) (err error) {
	if m.ranker, err = load(ctx, m.file.files, path, options); err == nil {
		m.chain, err = model.NewChain(m.model, m.ranker.model)
	}
	return err
}

// parts are the models that answer for it.
func (m *served) parts() []loaded {
	if m.ranker.model == nil {
		return []loaded{m.loaded}
	}
	return []loaded{m.loaded, m.ranker}
}

// chainDepth is how many items the ranker is given for each request.
func (m *served) chainDepth() int {
	if m.chain == nil {
		return 0
	}
	return inside.Contents(m.ranker.model).Schema.Retriever.Candidates
}

// choose returns the model of a name or else, by the split, that of a user.
func (s *Server) choose(name, user string) (*served, error) {
	if name != "" {
		var names []string
		for _, m := range s.models {
			if names = append(names, m.name); m.name == name {
				return m, nil
			}
		}
		return nil, &model.FieldError{Field: "model", Message: fmt.Sprintf("%.80q is not one of this server's: [%s]", name, strings.Join(names, " "))}
	}
	chosen := s.models[0]
	if len(s.models) == 1 {
		return chosen, nil
	}
	key, best := keyed.Hash(user), 0.0
	if user == "" {
		key = rand.Uint64()
	}
	// Weighted rendezvous hashing: when one model's share grows, users move only to it. It must never change, or experiments would be reshuffled.
	for _, m := range s.models {
		uniform := (float64(keyed.Mix(key+m.key)>>12) + 0.5) / (1 << 52)
		if claim := m.share / -math.Log(uniform); claim > best {
			chosen, best = m, claim
		}
	}
	return chosen, nil
}

func (m *served) recommend(ctx context.Context, request model.Request) (model.Reply, error) {
	if m.chain != nil {
		return m.chain.Recommend(ctx, request)
	}
	return m.model.Recommend(ctx, request)
}

func (m *served) recommendBatch(ctx context.Context, requests []model.Request) ([]model.Reply, error) {
	if m.chain != nil {
		return m.chain.RecommendBatch(ctx, requests)
	}
	return m.model.RecommendBatch(ctx, requests)
}

func (m *served) score(ctx context.Context, request model.Request) (model.Reply, error) {
	return m.model.Score(ctx, request, nil)
}

func (m *served) embed(ctx context.Context, request model.Request) (model.Reply, error) {
	return m.model.Embed(ctx, request)
}

func (m *served) similar(ctx context.Context, request model.Request) (model.Reply, error) {
	return m.model.Similar(ctx, request)
}

func (m *served) items() int { return inside.Contents(m.model).Vocabulary.Len() }

// dropUnknownActions keeps a stored action that a ranker would refuse from failing all of its user's requests.
func (m *served) dropUnknownActions(history []model.Event) {
	schema := inside.Contents(m.model).Schema
	if schema == nil || len(schema.Actions) == 0 {
		return
	}
	for i, event := range history {
		if features.Find(schema.Actions, event.Action) == features.Unknown {
			history[i].Action = ""
		}
	}
}

// answered counts a reply.
func (m *served) answered(reply model.Reply) answer {
	if reply.Err == nil {
		m.metrics.count(&reply)
	}
	return answer{reply, m.name}
}

func (m *served) describe() map[string]any {
	about := m.model.Describe()
	fields := map[string]any{"model": about.ID, "items": about.Items, "config": about.Config, "device": m.model.Device().ID, "calls": about.Calls}
	if m.chain != nil {
		fields["ranker"] = m.ranker.model.ID()
	}
	if m.name != "" {
		fields["model_name"], fields["share"] = m.name, m.share
	}
	return fields
}
