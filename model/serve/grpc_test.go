package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	pb "github.com/transducer/transducer/model/serve/transducerv1"
	"github.com/transducer/transducer/model/train"
)

// caller is grpc-go's client, which shares no code with the server.
type caller struct {
	*grpc.ClientConn
	t   *testing.T
	ctx context.Context
}

func (r *running) dial(security credentials.TransportCredentials) caller {
	connection := testkit.Must(grpc.NewClient("passthrough:///"+r.address, grpc.WithTransportCredentials(security), grpc.WithNoProxy()))(r.t)
	testkit.CloseLater(r.t, connection)
	return caller{connection, r.t, r.t.Context()}
}

func (c caller) with(token string) caller {
	c.ctx = metadata.AppendToOutgoingContext(c.ctx, "authorization", "Bearer "+token)
	return c
}

func (c caller) call(method string, request, reply proto.Message) error {
	return c.Invoke(c.ctx, "/"+pb.RecommenderName+"/"+method, request, reply)
}

func (c caller) refused(method string, request proto.Message, code grpccodes.Code, ours, field string) {
	c.t.Helper()
	got := status.Convert(c.call(method, request, new(pb.Reply)))
	if details := got.Details(); got.Code() != code || len(details) != 1 || details[0].(*pb.Error).Code != ours || details[0].(*pb.Error).Field != field {
		c.t.Errorf("%s gives %v with %v, want %v, %s and the field %q", method, got, details, code, ours, field)
	}
}

// sameAsJSON sends a request both ways. Apart from allow and seen, protojson spells the messages as the JSON routes do.
func (r *running) sameAsJSON(c caller, method, path, body string, request, reply proto.Message) {
	r.t.Helper()
	spelt := strings.NewReplacer(`"keep"`, `"SEEN_KEEP"`, `"drop"`, `"SEEN_DROP"`, `"allow":[]`, `"allow":{}`, `"allow":["0102"]`, `"allow":{"items":["0102"]}`)
	testkit.Check(r.t, protojson.Unmarshal([]byte(spelt.Replace(body)), request))
	testkit.Check(r.t, c.call(method, request, reply))
	want := reply.ProtoReflect().New().Interface()
	testkit.Check(r.t, protojson.Unmarshal([]byte(r.post(path, body, 200)), want))
	if !proto.Equal(reply, want) {
		r.t.Errorf("%s gives %v, and JSON %v", body, reply, want)
	}
}

func TestGRPCAnswersAsJSONDoes(t *testing.T) {
	r := startWith(t, Options{Store: inFolder(t), Refresh: -1}, shopBlend)
	c, events, receipt := r.dial(insecure.NewCredentials()), new(pb.Events), new(pb.AddEventsReply)
	posted := batchOf("events", `{"id":"1","user":"u","item":"0101","time":"2025-07-01T00:00:00.500Z","action":"buy"}`, `{"id":"1","user":"u","item":"0102"}`)
	testkit.Check(t, errors.Join(protojson.Unmarshal([]byte(posted), events), c.call("AddEvents", events, receipt)))
	if receipt.Stored != 1 || receipt.Duplicates != 1 {
		t.Errorf("got %v", receipt)
	}
	history := `"history":[{"item":"0305","time":"2025-06-02T09:00:00Z"},{"item":"new","time":"2025-06-01T09:00:00Z","action":"a"}]`
	requests := []string{
		`{"user":"u","top":3,"explain":true,"seen":"keep"}`, `{` + history + `,"now":"2025-08-01T00:00:00Z","seen":"drop","exclude":["0301"],"context":{"a":"b"}}`,
		`{"user":"v","model":"any"}`, `{"user":"u","allow":[]}`, `{"user":"u","allow":["0102"]}`,
	}
	for _, request := range requests {
		r.sameAsJSON(c, "Recommend", "/v1/recommend", request, new(pb.Request), new(pb.Reply))
	}
	r.sameAsJSON(c, "RecommendBatch", "/v1/recommend/batch", batchOf("requests", append(requests, `{"user":"w","history":[{"item":""}]}`)...), new(pb.BatchRequest), new(pb.BatchReply))
	r.sameAsJSON(c, "Score", "/v1/score", `{"user":"u","candidates":["0102","new"]}`, new(pb.Request), new(pb.Reply))
	r.sameAsJSON(c, "Score", "/v1/score", `{"user":"u","candidates":[]}`, new(pb.Request), new(pb.Reply))
	r.sameAsJSON(c, "Embed", "/v1/embed", `{`+history+`}`, new(pb.Request), new(pb.Reply))

	export := func(since *timestamppb.Timestamp) (all []*pb.Event) {
		stream := testkit.Must(c.NewStream(c.ctx, &grpc.StreamDesc{ServerStreams: true}, pb.RecommenderExportEventsProcedure))(t)
		testkit.Check(t, errors.Join(stream.SendMsg(&pb.ExportEventsRequest{Since: since}), stream.CloseSend()))
		for part := new(pb.Events); ; all = append(all, part.Events...) {
			if err := stream.RecvMsg(part); err == io.EOF {
				return all
			} else if err != nil {
				t.Fatal(err)
			}
		}
	}
	if events.Events[0].Id = ""; !slices.EqualFunc(export(nil), events.Events[:1], func(a, b *pb.Event) bool { return proto.Equal(a, b) }) || export(timestamppb.Now()) != nil {
		t.Errorf("the export is %v", export(nil))
	}
	if testkit.Check(t, c.call("DeleteUser", &pb.DeleteUserRequest{User: "u"}, new(pb.DeleteUserReply))); export(nil) != nil {
		t.Errorf("after the deletion, the export is %v", export(nil))
	}
}

func TestRulesAndSimilarItems(t *testing.T) {
	catalogue := testkit.Must(dataset.ReadCatalogue(t.Context(), []string{"../../testdata/products.csv"}, dataset.Options{}))(t)
	snapshot, err := train.UpdateCatalogue(testkit.Must(model.Read(shopBlend))(t), catalogue, train.UpdateOptions{})
	path := filepath.Join(t.TempDir(), "shop.model")
	testkit.Check(t, err)
	testkit.Check(t, snapshot.Save(t.Context(), path, model.SaveOptions{}))
	r := startWith(t, Options{Store: hanging{inFolder(t)}}, path) // which similar must not ask
	c, rules := r.dial(insecure.NewCredentials()), `"where":"price < 60","boost":[{"where":"price < 20","by":50}],"diversify":{"by":"hobby","max":2},"explain":true}`
	for method, request := range map[string]string{"Recommend": `{"history":[{"item":"0101"}],` + rules, "Similar": `{"user":"u","items":["0101","new"],` + rules} {
		reply := new(pb.Reply)
		r.sameAsJSON(c, method, "/v1/"+strings.ToLower(method), request, new(pb.Request), reply)
		want := testkit.Must(map[string]modelCall{"Recommend": recommendCall, "Similar": similarCall}[method].ask(r.models[0], t.Context(), testkit.Must(model.ParseRequest([]byte(request)))(t)))(t)
		if len(reply.Items) != len(want.Items) || reply.Items[0].Item != want.Items[0].Item || reply.Items[0].Terms.Boost <= 0 {
			t.Errorf("%s gives %v", method, reply)
		}
	}
}

// A field that is added to the JSON routes must be added to the .proto too.
func TestTheProtoHasEveryFieldOfTheJSON(t *testing.T) {
	var description struct {
		Components struct{ Schemas map[string]any }
	}
	testkit.Check(t, json.Unmarshal(openAPI, &description))
	var check func(schema any, message proto.Message)
	check = func(schema any, message proto.Message) {
		parts, _ := schema.(map[string]any)["allOf"].([]any)
		for _, part := range parts {
			check(part, message)
		}
		properties, _ := schema.(map[string]any)["properties"].(map[string]any)
		for name := range properties {
			if message.ProtoReflect().Descriptor().Fields().ByTextName(name) == nil {
				t.Errorf("%v has no field %s", reflect.TypeOf(message), name)
			}
		}
	}
	for name, schema := range description.Components.Schemas {
		switch {
		case strings.HasSuffix(name, "Request"):
			check(schema, new(pb.Request))
		case strings.HasSuffix(name, "Reply"):
			check(schema, new(pb.Reply))
		case name == "Item":
			check(schema, new(pb.Item))
		}
	}
}

func TestGRPCHasTheSameLimitsAndTokens(t *testing.T) {
	r := start(t, Options{Token: "user", AdminToken: "admin", Store: inFolder(t), MaxBody: 1 << 20, MaxHistory: 2000, MaxTop: 5, MaxEvents: 1, MaxMemory: 1})
	anyone := r.dial(insecure.NewCredentials())
	c, history := anyone.with("user"), func(events int) *pb.Request {
		return &pb.Request{History: slices.Repeat([]*pb.HistoryEvent{{Item: "0101"}}, events)}
	}
	anyone.refused("Recommend", history(1), grpccodes.Unauthenticated, "unauthorized", "")
	for _, method := range []string{"AddEvents", "ExportEvents", "DeleteUser"} {
		c.refused(method, new(pb.Events), grpccodes.PermissionDenied, "forbidden", "")
	}
	const tooMuch, invalid = grpccodes.ResourceExhausted, grpccodes.InvalidArgument
	c.refused("Embed", history(2001), tooMuch, "too_large", "history")
	c.refused("RecommendBatch", &pb.BatchRequest{Requests: []*pb.Request{{}, history(2001)}}, tooMuch, "too_large", "requests[1].history")
	c.refused("Recommend", &pb.Request{Top: 6}, tooMuch, "too_large", "top")
	c.refused("Recommend", &pb.Request{User: strings.Repeat("u", 1<<20)}, tooMuch, "too_large", "")
	c.refused("Recommend", &pb.Request{Top: -1}, invalid, "invalid", "top")
	c.refused("Recommend", &pb.Request{Seen: 7}, invalid, "invalid", "seen")
	c.refused("Recommend", &pb.Request{History: []*pb.HistoryEvent{{Item: "1", Time: &timestamppb.Timestamp{Seconds: 1751300000000}}}}, invalid, "invalid", "history[0].time")
	anyone.with("admin").refused("AddEvents", &pb.Events{Events: []*pb.Event{{}, {}}}, tooMuch, "too_large", "events")
	anyone.with("admin").refused("AddEvents", &pb.Events{Events: []*pb.Event{{User: "u"}}}, invalid, "invalid", "events[0].item")
	testkit.Check(t, c.call("Recommend", history(2000), new(pb.Reply)))

	r.until(func() bool { return r.admission.requests.Load() == 0 })
	other := r.admission.enter()
	testkit.Check(t, other.reserve(2*ownBytes))
	c.refused("Recommend", history(2000), grpccodes.Unavailable, "overloaded", "")
	c.refused("Recommend", &pb.Request{Allow: &pb.ItemList{Items: make([]string, 2000)}}, grpccodes.Unavailable, "overloaded", "")
	testkit.Check(t, c.call("Recommend", history(10), new(pb.Reply)))
	other.leave()
	r.until(func() bool { return r.admission.requests.Load() == 0 && r.admission.bytes.Load() == 0 })
}

func TestOddMessagesAreRefusedCheaply(t *testing.T) {
	r := open(t, Options{})
	for _, c := range []struct{ contentType, body, says string }{
		{"application/proto", strings.Repeat("\x12\x00", 1<<20), "1048576 events"}, {"application/proto", "\x12\x05", "not a valid"},
		{"application/proto", strings.Repeat("\x7b", 1<<20), "not a valid"}, {"application/json", "{}", "take JSON"}, {"application/proto", "\x0a\x01\xff", "UTF-8"},
		{"application/grpc-web", "\x01\x00\x00\x00\x00", "uncompressed"}, {"application/grpc-web", strings.Repeat("\x00", 10), "one whole message"},
	} {
		request, response := httptest.NewRequest(http.MethodPost, pb.RecommenderRecommendProcedure, strings.NewReader(c.body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", c.contentType)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r.ServeHTTP(response, request)
		runtime.ReadMemStats(&after)
		said := append(response.Body.Bytes(), response.Header().Get("Grpc-Message")...)
		if allocated := after.TotalAlloc - before.TotalAlloc; !bytes.Contains(said, []byte(c.says)) || allocated > 24<<20 {
			t.Errorf("%.10q gives %s, and allocates %d bytes", c.body, said, allocated)
		}
	}
}

func TestGRPCOverTLSAndThroughAStop(t *testing.T) {
	r, config := startTLS(t)
	c := r.dial(credentials.NewTLS(config))
	health := func(service string) (grpc_health_v1.HealthCheckResponse_ServingStatus, grpccodes.Code) {
		reply, err := grpc_health_v1.NewHealthClient(c).Check(c.ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
		return reply.GetStatus(), status.Code(err)
	}
	if state, _ := health(""); state != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("the server is %v", state)
	}
	if _, code := health("other"); code != grpccodes.NotFound {
		t.Errorf("another service gives %v", code)
	}
	r.Drain()
	if state, _ := health(pb.RecommenderName); state != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("a draining server is %v", state)
	}
	r.device.Lock()
	answered := make(chan error)
	go func() {
		answered <- c.call("Recommend", &pb.Request{History: []*pb.HistoryEvent{{Item: "0101"}}}, new(pb.Reply))
	}()
	r.until(func() bool { return r.model.Stats().Calls == 1 })
	r.stop()
	time.Sleep(50 * time.Millisecond)
	r.device.Unlock()
	testkit.Check(t, errors.Join(<-answered, r.ended()))
}
