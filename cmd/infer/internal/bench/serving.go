package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

const top = 10

// serving times the library's call, from requests to replies.
type serving struct {
	size    size
	lengths []int
	blend   bool                            // under seen keep, which has every term
	rules   model.Request                   // the Where, Boost and Diversify of every request
	shared  func() (*model.Snapshot, error) // if set, it gives a model that is slow to make
}

func (s serving) run(ctx context.Context, device kernels.Device) (result, error) {
	return s.measure(ctx, device, func(m *model.Model, requests []model.Request) (timed result, replies []model.Reply, err error) {
		timed, err = wallClock(ctx, device, 0, func() (err error) {
			replies, err = m.RecommendBatch(ctx, requests)
			return err
		})
		return timed, replies, err
	})
}

// measure puts the model on the device, lets serve time it, and checks the replies.
func (s serving) measure(ctx context.Context, device kernels.Device, serve func(*model.Model, []model.Request) (result, []model.Reply, error)) (_ result, err error) {
	snapshot, err := s.model()
	if err != nil {
		return result{}, err
	}
	before := device.Allocated()
	served, err := snapshot.Open(model.Options{Backend: device})
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, served.Close()) }()
	requests := s.requests()
	timed, replies, err := serve(served, requests)
	if err != nil {
		return result{}, err
	}
	timed.memory = device.Allocated() - before
	return timed, compareReplies(ctx, snapshot, requests, replies)
}

func (s serving) model() (*model.Snapshot, error) {
	if s.shared != nil {
		return s.shared()
	}
	snapshot, err := snapshotOf(s.size.trainer(onCPU))
	if err == nil && s.blend {
		return s.withBlend(snapshot)
	}
	return snapshot, err
}

// withBlend gives a model a blend that has counted the users' histories.
func (s serving) withBlend(snapshot *model.Snapshot) (*model.Snapshot, error) {
	var events []dataset.Event
	for user, request := range s.requests() {
		for _, event := range request.History {
			events = append(events, dataset.Event{User: strconv.Itoa(user), Item: event.Item, Time: event.Time})
		}
	}
	log, err := dataset.FromEvents(events, dataset.Options{})
	if err != nil {
		return nil, err
	}
	split, err := log.Split(dataset.HoldoutNone)
	if err != nil {
		return nil, err
	}
	config := train.FineTuneConfig(snapshot)
	config.Epochs, config.Blend = 0, true
	// Without Fit the blend keeps its standard weights, which cost as much as any.
	return snapshotOf(train.FineTune(snapshot, config, split, train.Tuning{}, train.Options{Options: onCPU, Seen: model.SeenKeep}))
}

// snapshotOf closes a trainer that has just been made, and returns its model.
func snapshotOf(trainer *train.Trainer, err error) (*model.Snapshot, error) {
	if err != nil {
		return nil, err
	}
	snapshot, err := trainer.Snapshot()
	return snapshot, errors.Join(err, trainer.Close())
}

func (s serving) requests() []model.Request {
	var requests []model.Request
	for _, history := range s.size.histories(s.lengths) {
		last := len(history.Items) - 1
		request := s.rules
		request.Now, request.Top = time.Unix(history.Times[last], 0), top
		for i, item := range history.Items[:last] {
			request.History = append(request.History, model.Event{Item: strconv.Itoa(int(item)), Time: time.Unix(history.Times[i], 0)})
		}
		requests = append(requests, request)
	}
	return requests
}

// compareReplies asks the CPU again for sampled users, each alone.
func compareReplies(ctx context.Context, snapshot *model.Snapshot, requests []model.Request, replies []model.Reply) (err error) {
	const sampleEvery = 341 // the first and last of 1,024, and two between
	peer, err := snapshot.Open(onCPU)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, peer.Close()) }()
	for user, reply := range replies {
		err := reply.Err
		if err == nil && (len(reply.Items) != top || reply.Fallback != "") {
			err = fmt.Errorf("got %d items and fallback %q, want the model's best %d", len(reply.Items), reply.Fallback, top)
		}
		if err == nil && user%sampleEvery == 0 {
			err = compareReply(ctx, peer, requests[user], reply)
		}
		if err != nil {
			return fmt.Errorf("user %d: %w", user, err)
		}
	}
	return nil
}

// compareReply allows near ties to change places, so each item is looked up in a longer list.
func compareReply(ctx context.Context, peer *model.Model, request model.Request, got model.Reply) error {
	const tolerance = 2e-2
	request.Top = 50 * top
	want, err := peer.Recommend(ctx, request)
	if err != nil {
		return err
	}
	scores := map[string]float32{}
	for _, item := range want.Items {
		scores[item.Item] = item.Score
	}
	for place, item := range got.Items {
		score, listed := scores[item.Item]
		if !listed || !within(item.Score, score, tolerance) || !within(item.Score, want.Items[place].Score, tolerance) {
			return fmt.Errorf("place %d has item %s with score %v; the CPU gives it %v, and the place to item %s with %v",
				place+1, item.Item, item.Score, score, want.Items[place].Item, want.Items[place].Score)
		}
	}
	return nil
}
