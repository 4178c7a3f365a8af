package serve

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
)

func TestRepliesAreTheLibrarys(t *testing.T) {
	r := start(t, Options{})
	request := testkit.Must(model.ParseRequest([]byte(r.request)))(t)
	request.Candidates = []string{request.History[0].Item, "new"}
	body := string(testkit.Must(json.MarshalIndent(request, "", "  "))(t))
	for path, reply := range map[string]model.Reply{
		"/v1/recommend": testkit.Must(r.model.Recommend(t.Context(), request))(t),
		"/v1/score":     testkit.Must(r.model.Score(t.Context(), request, nil))(t),
		"/v1/embed":     testkit.Must(r.model.Embed(t.Context(), request))(t),
	} {
		want := string(testkit.Must(reply.MarshalJSON())(t))
		r.post(path, body, 200, want, `"model":"`+r.model.ID())
		r.post(path, "\ufeff"+body+"\r\n", 200, want)
	}
	r.get("/metrics", 200, `transducer_requests_total{code="200",route="/v1/score"} 2`, "transducer_batches_total 10",
		`transducer_model_info{device="cpu",model="`+r.model.ID(), `transducer_request_duration_seconds_count{route="/v1/embed"} 2`)
}

func TestRefusals(t *testing.T) {
	r := start(t, Options{MaxBody: 100, MaxHistory: 2, MaxCandidates: 1, MaxTop: 5})
	r.post("/v1/recommend", `{"user":"u","history":[{"item":1,"time":"yesterday"}]}`, 400, `"user":"u"`, `"code":"invalid","field":"history[0].time"`)
	r.post("/v1/recommend", `{"history":[`, 400, "not valid JSON")
	r.post("/v1/score", `{}`, 400, `"field":"candidates"`)
	r.post("/v1/recommend", `{"history":[1,2],"top":5,"candidates":[1]}`, 200)
	r.post("/v1/recommend", `{"history":[1,2,3]}`, 413, `"code":"too_large","field":"history"`)
	r.post("/v1/score", `{"candidates":[1,2]}`, 413, `"field":"candidates"`)
	if reply := r.post("/v1/recommend", `{}`, 200); strings.Count(reply, `"item"`) != 5 {
		t.Errorf("the default top passes the limit: %s", reply)
	}
	zipped, response := httptest.NewRequest(http.MethodPost, "/v1/score", nil), httptest.NewRecorder()
	zipped.Header.Set("Content-Encoding", "gzip")
	if r.ServeHTTP(response, zipped); response.Code != 400 || !strings.Contains(response.Body.String(), "gzip") {
		t.Errorf("a compressed body gives %d and %s", response.Code, response.Body)
	}
	r.post("/v1/recommend", `{"top":6}`, 413, `"field":"top"`)
	long := strings.Repeat(" ", 99) + "{}"
	r.post("/v1/recommend", long, 413, "limit of 100 bytes")
	r.expect("POST /v1/recommend", io.MultiReader(strings.NewReader(long)), "", 413, "limit of 100 bytes") // of no stated length
	r.get("/v1/recommend", 405, "takes POST")
	r.get("/v2", 404, "not_found")
}

func TestUnknownIDsOfAllowAreReported(t *testing.T) {
	r := start(t, Options{})
	r.post("/v1/recommend", `{"history":["0101"],"allow":["0102","102","102"]}`, 200, `"item":"0102"`, `"unknown":["102"]`)
	r.post("/v1/recommend", `{"history":["7","8"]}`, 200, `"fallback"`)
	r.get("/metrics", 200, "unknown_items_total 3", "replies_total 2", `fallbacks_total{kind="popular"} 1`, "model_data_age_seconds")
}

func TestEveryDescribedRouteIsServed(t *testing.T) {
	r := start(t, Options{Store: inFolder(t)})
	var description struct{ Paths map[string]map[string]any }
	testkit.Check(t, json.Unmarshal([]byte(r.get("/openapi.json", 200)), &description))
	for path, methods := range description.Paths {
		for method := range methods {
			r.expect(strings.ToUpper(method)+" "+path, strings.NewReader(strings.Replace(r.request, "{", `{"candidates":[],"events":[],"requests":[],"items":[1],`, 1)), "", 200)
		}
	}
	if len(description.Paths) != 12 {
		t.Errorf("%d routes are described", len(description.Paths))
	}
}

func TestBadOptionsAreRefusedBeforeTheModelIsRead(t *testing.T) {
	for says, options := range map[string]Options{
		"Options.MaxMemory": {MaxMemory: -1}, "Options.Timeout": {Timeout: -1}, "0 words": {Token: " "}, "not both": {Token: "a", TokenFile: "b"},
		"Options.AdminToken must": {AdminToken: "a b"}, "Options.TLSKey": {TLSCert: "a"},
	} {
		_, err := Open(t.Context(), "absent.model", model.Options{}, options)
		kerneltest.Refused(t, err, says)
	}
}

func TestAModelOfTheCallersOutlivesItsServer(t *testing.T) {
	m := testkit.Must(model.Load(shopModel, model.Options{Device: "cpu"}))(t)
	testkit.CloseLater(t, m)
	server := testkit.Must(New(m, Options{}))(t)
	testkit.Check(t, errors.Join(server.Reload(), server.Close(), m.Warm(t.Context())))
}
