package serve

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/transducer/transducer/model"
	pb "github.com/transducer/transducer/model/serve/transducerv1"
)

var errNotFinite = errors.New("the reply has a number that is not finite")

func timeOf(stamp *timestamppb.Timestamp, field string) (time.Time, error) {
	if stamp == nil {
		return time.Time{}, nil
	}
	if !stamp.IsValid() {
		return time.Time{}, &model.FieldError{Field: field, Message: fmt.Sprintf("%d seconds and %d nanoseconds are no time: were milliseconds given as seconds?", stamp.Seconds, stamp.Nanos)}
	}
	return stamp.AsTime(), nil
}

func (s *Server) queryOf(request *pb.Request) query {
	q := query{name: request.Model, Request: model.Request{
		User: request.User, Top: int(request.Top), Exclude: request.Exclude, Explain: request.Explain, Candidates: request.Candidates, Context: request.Context,
		Items: request.Items, Where: request.Where, Diversify: model.Diversify{By: request.Diversify.GetBy(), Max: int(request.Diversify.GetMax())},
	}}
	for _, boost := range request.Boost {
		q.Boost = append(q.Boost, model.Boost{Where: boost.Where, By: boost.By})
	}
	if q.name != "" && s.models[0].name == "" {
		q.name, q.Ignored = "", []string{"model"}
	}
	if request.Allow != nil {
		q.Allow = append([]string{}, request.Allow.Items...)
	}
	switch q.Now, q.err = timeOf(request.Now, "now"); request.Seen {
	case pb.Seen_SEEN_UNSPECIFIED:
	case pb.Seen_SEEN_DROP:
		q.Seen = model.SeenDrop
	case pb.Seen_SEEN_KEEP:
		q.Seen = model.SeenKeep
	default:
		q.err = &model.FieldError{Field: "seen", Message: fmt.Sprintf("%d is not one of its values", request.Seen)}
	}
	q.History = slices.Grow(q.History, len(request.History))
	for i, event := range request.History {
		at, err := timeOf(event.Time, "time")
		if err != nil {
			q.err = cmp.Or(q.err, within("history", i, err))
			break
		}
		q.History = append(q.History, model.Event{Item: event.Item, Time: at, Action: event.Action})
	}
	return q
}

func (r *refusal) message() *pb.Error {
	return &pb.Error{Code: r.Code, Field: r.Field, Message: r.Message}
}

// message fails for a score that is not a number, as JSON does.
func (a answer) message() (*pb.Reply, error) {
	if a.Err != nil {
		return &pb.Reply{User: a.User, ModelName: a.name, Error: refusalOf(a.Err).message()}, nil
	}
	reply := &pb.Reply{
		User: a.User, Model: a.Model, Ranker: a.Ranker, ModelName: a.name, Vector: a.Vector, Fallback: a.Fallback, Unknown: a.Unknown, Ignored: a.Ignored,
		Items: make([]*pb.Item, len(a.Items)),
	}
	sum := 0.0
	for _, value := range a.Vector {
		sum += float64(value)
	}
	for i := range a.Items {
		scored := &a.Items[i]
		item := &pb.Item{Item: scored.Item, Label: scored.Label}
		if reply.Items[i] = item; scored.Terms != nil {
			item.Terms = &pb.Terms{Sequence: scored.Terms.Sequence, Trend: scored.Terms.Trend, History: scored.Terms.History, Ranker: scored.Terms.Ranker, Boost: scored.Terms.Boost}
		}
		if a.Fallback != "" || scored.Unscored {
			continue
		}
		if item.Score, sum = &scored.Score, sum+float64(scored.Score); a.Tasks != nil {
			item.Tasks = make(map[string]float32, len(a.Tasks))
		}
		for name, predictions := range a.Tasks {
			item.Tasks[name], sum = predictions[i], sum+float64(predictions[i])
		}
	}
	if math.IsNaN(sum) || math.IsInf(sum, 0) {
		return nil, errNotFinite
	}
	return reply, nil
}
