package eval

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/labels"
)

// heldEvent is a held-out event, with the items to score at its moment: its own, then any sampled ones.
type heldEvent struct {
	*dataset.Case
	event int     // among the case's Held
	items []int32 // the log's
}

// TaskSet is the evaluation set of rankers: every held-out event, to be predicted from its case's history.
type TaskSet struct {
	Tasks          []features.Task
	Sampled        int // random items beside each event
	Users, Targets int
	Unknown        int // events of items that a model lacks, which are left out

	split  *dataset.Split
	labels *labels.Reader
	pool   []int32 // the log's items that every model knows
	events []heldEvent
	items  []int32 // of all events, each of which has a prediction
}

// NewTaskSet takes the tasks of the first model. The sampled items depend only on the log and the catalogue.
func NewTaskSet(split *dataset.Split, models ...*model.Model) (_ *TaskSet, err error) {
	contents := inside.Contents(models[0])
	s := &TaskSet{split: split, Tasks: contents.Schema.LoggedTasks(), Sampled: labels.SampledPerEvent(models[0].Describe().Config, contents.Schema)}
	if len(s.Tasks) == 0 {
		return nil, invalid.Errorf("the ranker only reorders a retriever's lists: evaluate that model, with this one as EvalOptions.Ranker")
	}
	if s.labels, err = labels.NewReader(contents.Schema, split.Log); err != nil {
		return nil, err
	}
	for item, id := range split.Log.Items {
		if !slices.ContainsFunc(models, func(m *model.Model) bool { return !m.Knows(id) }) {
			s.pool = append(s.pool, int32(item))
		}
	}
	random, held := rand.New(rand.NewPCG(0, 0)), 0
	for i := range split.Cases {
		held += len(split.Cases[i].Held.Items)
	}
	s.events, s.items = make([]heldEvent, 0, held), make([]int32, 0, held*(1+s.Sampled))
	for i := range split.Cases {
		s.addCase(&split.Cases[i], random)
	}
	if s.Targets == 0 {
		return nil, noKnownTarget(split, contents.Vocabulary.IDs[0])
	}
	return s, nil
}

func (s *TaskSet) addCase(c *dataset.Case, random *rand.Rand) {
	for event, item := range c.Held.Items {
		if _, known := slices.BinarySearch(s.pool, item); !known {
			s.Unknown++
			continue
		}
		if s.Targets++; len(s.events) == 0 || s.events[len(s.events)-1].User != c.User {
			s.Users++
		}
		first := len(s.items)
		s.items = append(s.items, item)
		for range s.Sampled {
			if negative := s.pool[random.IntN(len(s.pool))]; negative != item {
				s.items = append(s.items, negative)
			}
		}
		s.events = append(s.events, heldEvent{c, event, s.items[first:]})
	}
}

func (s *TaskSet) label(held heldEvent, place, task int) float64 {
	if place > 0 {
		return labels.OfSampled(s.Tasks[task])
	}
	return s.labels.Labels[task].Of(held.Held, held.event)
}

// Predict asks a model as a service would, and returns each task's predictions.
func (s *TaskSet) Predict(ctx context.Context, m *model.Model) ([][]Prediction, error) {
	contents, predictions := inside.Contents(m), make([][]Prediction, len(s.Tasks))
	for _, task := range s.Tasks {
		if !slices.ContainsFunc(contents.Schema.Tasks, func(own features.Task) bool { return own.Name == task.Name && own.Regression == task.Regression }) {
			return nil, invalid.Errorf("the model has no task %.40q of the same kind", task.Name)
		}
	}
	if _, err := labels.NewReader(contents.Schema, s.split.Log); err != nil {
		return nil, err
	}
	for task := range predictions {
		predictions[task] = make([]Prediction, 0, len(s.items))
	}
	toModel, maxLen := contents.Vocabulary.FindAll(s.split.Log.Items), contents.Shape.MaxLen
	for events := range slices.Chunk(s.events, max(entriesAtOnce/8/maxLen, 1)) {
		requests := make([]model.Request, len(events))
		spread.Ranges(len(events), time.Duration(len(events))*perHistory(s.split.Log), func(first, end int) {
			for i := first; i < end; i++ {
				requests[i] = s.request(events[i], toModel, maxLen)
			}
		})
		replies, err := m.ScoreBatch(ctx, requests)
		if err != nil {
			return nil, err
		}
		for i, reply := range replies {
			if reply.Err != nil {
				return nil, reply.Err
			}
			for t, task := range s.Tasks {
				for place, value := range reply.Tasks[task.Name] {
					predictions[t] = append(predictions[t], Prediction{float64(value), s.label(events[i], place, t)})
				}
			}
		}
	}
	return predictions, nil
}

func (s *TaskSet) request(held heldEvent, toModel []int32, maxLen int) model.Request {
	log := s.split.Log
	request := Request(log, held.Case, func(item int32) bool { return toModel[item] != features.Unknown }, maxLen)
	request.Now, request.Context = momentOf(log, held.Held.Times[held.event]), ContextOf(log, held.Held, held.event)
	for _, item := range held.items {
		request.Candidates = append(request.Candidates, log.Items[item])
	}
	return request
}
