package serve

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/transducer/transducer/model/serve/store"
	pb "github.com/transducer/transducer/model/serve/transducerv1"
)

// grpcService finds its server in the exchange of each call.
type grpcService struct{}

func exchangeOf(ctx context.Context) *exchange {
	x := ctx.Value(exchangeKey{}).(*exchange)
	x.refused = nil
	x.releaseBody()
	return x
}

func unary[M proto.Message](ctx context.Context, answer func(*exchange) (M, error)) (none M, _ error) {
	x := exchangeOf(ctx)
	reply, err := answer(x)
	if err != nil {
		return none, x.refuseCall(err)
	}
	x.startWriting(int(x.ticket.bytes)) // connect holds the request and the reply until it has written
	return reply, nil
}

func askOne(ctx context.Context, call modelCall, request *pb.Request) (*pb.Reply, error) {
	return unary(ctx, func(x *exchange) (*pb.Reply, error) {
		q := x.queryOf(request)
		if q.err != nil {
			return nil, q.err
		}
		a, err := x.ask(ctx, call, q)
		if err != nil {
			return nil, err
		}
		return a.message()
	})
}

func (grpcService) Recommend(ctx context.Context, request *pb.Request) (*pb.Reply, error) {
	return askOne(ctx, recommendCall, request)
}

func (grpcService) Score(ctx context.Context, request *pb.Request) (*pb.Reply, error) {
	if request.Candidates == nil { // which is all that an empty list can be
		request.Candidates = []string{}
	}
	return askOne(ctx, scoreCall, request)
}

func (grpcService) Embed(ctx context.Context, request *pb.Request) (*pb.Reply, error) {
	return askOne(ctx, embedCall, request)
}

func (grpcService) Similar(ctx context.Context, request *pb.Request) (*pb.Reply, error) {
	return askOne(ctx, similarCall, request)
}

func (grpcService) RecommendBatch(ctx context.Context, batch *pb.BatchRequest) (*pb.BatchReply, error) {
	return unary(ctx, func(x *exchange) (*pb.BatchReply, error) {
		queries := make([]query, len(batch.Requests))
		for i, request := range batch.Requests {
			queries[i] = x.queryOf(request)
		}
		answers, err := x.askBatch(ctx, queries)
		replies := make([]*pb.Reply, len(answers))
		for i := 0; i < len(answers) && err == nil; i++ {
			replies[i], err = answers[i].message()
		}
		return &pb.BatchReply{Replies: replies}, err
	})
}

func (grpcService) AddEvents(ctx context.Context, posted *pb.Events) (*pb.AddEventsReply, error) {
	return unary(ctx, func(x *exchange) (*pb.AddEventsReply, error) {
		events := make([]store.Event, len(posted.Events))
		for i, event := range posted.Events {
			at, err := timeOf(event.Time, "time")
			if err != nil {
				return nil, within("events", i, err)
			}
			events[i] = store.Event{ID: event.Id, User: event.User, Item: event.Item, Time: at, Action: event.Action}
		}
		receipt, err := x.addEvents(ctx, events)
		return &pb.AddEventsReply{Stored: int32(receipt.Stored), Duplicates: int32(receipt.Duplicates)}, err
	})
}

func (grpcService) DeleteUser(ctx context.Context, request *pb.DeleteUserRequest) (*pb.DeleteUserReply, error) {
	return unary(ctx, func(x *exchange) (*pb.DeleteUserReply, error) {
		return &pb.DeleteUserReply{}, x.deleteUser(ctx, request.User)
	})
}

func (grpcService) ExportEvents(ctx context.Context, request *pb.ExportEventsRequest, stream *connect.ServerStream[pb.Events]) error {
	x := exchangeOf(ctx)
	since, err := timeOf(request.Since, "since")
	if err == nil {
		err = x.export(ctx, since, func(events []store.Event) error {
			part := &pb.Events{Events: make([]*pb.Event, len(events))}
			for i, event := range events {
				part.Events[i] = &pb.Event{User: event.User, Item: event.Item, Time: timestamppb.New(event.Time), Action: event.Action}
			}
			return stream.Send(part)
		})
	}
	if err != nil {
		return x.refuseCall(err)
	}
	return nil
}
