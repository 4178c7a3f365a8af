package server

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/model"
)

const (
	shopModel    = "../../../../testdata/shop.model"
	shopModelFP8 = "../../../../testdata/shop-fp8.model"
	shopRequests = "../../../../testdata/requests.jsonl"
)

// held is a device that gives no results while its lock is taken.
type held struct {
	kernels.Device
	sync.Mutex
}

func (d *held) Read(dst []byte, src kernels.Buffer, offset int) error {
	d.Lock()
	defer d.Unlock()
	return d.Device.Read(dst, src, offset)
}

// running is a server on a loopback port of its own.
type running struct {
	*Server
	t       *testing.T
	device  *held
	address string
	client  *http.Client
	request string // a good one
	stop    context.CancelFunc
	ended   func() error
}

func start(t *testing.T, change func(*Options)) *running {
	r := &running{t: t, device: &held{Device: cpu.New()}, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	testkit.CloseLater(t, r.device)
	m := testkit.Must(model.Load(shopModel, model.Options{Backend: r.device}))(t)
	testkit.CloseLater(t, m)
	options := Options{Limits: DefaultLimits}
	change(&options)
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	r.Server, r.address = New(m, options), listener.Addr().String()
	r.request, _, _ = strings.Cut(string(testkit.Must(os.ReadFile(shopRequests))(t)), "\n")
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- r.Serve(ctx, listener) }()
	r.stop, r.ended = stop, sync.OnceValue(func() error { return <-ended })
	t.Cleanup(func() { testkit.Check(t, r.ended()) })
	return r
}

func unchanged(*Options) {}

// expect sends a request such as "POST /v1/score", and checks the status and parts of the reply.
func (r *running) expect(route string, body io.Reader, authorization string, status int, parts ...string) string {
	r.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequest(method, "http://"+r.address+path, body)
	request.Header.Set("Authorization", authorization)
	response, err := r.client.Do(request)
	if err != nil {
		r.t.Error(err)
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	reply, _ := io.ReadAll(response.Body)
	for _, part := range append(parts, "") {
		if response.StatusCode != status || !strings.Contains(string(reply), part) {
			r.t.Errorf("%s gives %d and %.300s, want %d and %s", route, response.StatusCode, reply, status, part)
		}
	}
	return string(reply)
}

func (r *running) post(path, body string, status int, parts ...string) string {
	r.t.Helper()
	return r.expect("POST "+path, strings.NewReader(body), "", status, parts...)
}

func (r *running) get(path string, status int, parts ...string) string {
	r.t.Helper()
	return r.expect("GET "+path, nil, "", status, parts...)
}

func (r *running) until(happened func() bool) {
	for !happened() {
		time.Sleep(time.Millisecond)
	}
}

func TestRepliesAreTheLibrarys(t *testing.T) {
	r := start(t, unchanged)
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
	r.get("/metrics", 200, `transducer_requests_total{code="200",route="/v1/score"} 2`, "transducer_batches_total 9",
		`transducer_model_info{device="cpu",model="`+r.model.ID(), `transducer_request_duration_seconds_count{route="/v1/embed"} 2`)
}

func TestRefusals(t *testing.T) {
	r := start(t, func(o *Options) { o.Body, o.History, o.Candidates, o.Top = 100, 2, 1, 5 })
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
	if r.routes.ServeHTTP(response, zipped); response.Code != 400 || !strings.Contains(response.Body.String(), "gzip") {
		t.Errorf("a compressed body gives %d and %s", response.Code, response.Body)
	}
	r.post("/v1/recommend", `{"top":6}`, 413, `"field":"top"`)
	long := strings.Repeat(" ", 99) + "{}"
	r.post("/v1/recommend", long, 413, "limit of 100 bytes")
	r.expect("POST /v1/recommend", io.MultiReader(strings.NewReader(long)), "", 413, "limit of 100 bytes") // of no stated length
	r.get("/v1/recommend", 405, "takes POST")
	r.get("/v2", 404, "not_found")
}

func TestToken(t *testing.T) {
	r := start(t, func(o *Options) { o.Token = "sesame" })
	for _, route := range []string{"POST /v1/recommend", "GET /v1/model", "GET /metrics", "GET /openapi.json"} {
		for header, status := range map[string]int{"": 401, "Bearer": 401, "Bearer sesam": 401, "Basic sesame": 401, "sesame": 401, "Bearer sesame": 200, "bearer  sesame": 200} {
			r.expect(route, strings.NewReader("{}"), header, status)
		}
	}
	r.get("/healthz", 200)
	r.get("/readyz", 200, r.model.ID())
}

func TestOverloadAndDrain(t *testing.T) {
	r := start(t, func(o *Options) { o.Queue = 2 })
	r.device.Lock()
	var clients sync.WaitGroup
	for range 2 {
		clients.Go(func() { r.post("/v1/recommend", r.request, 200, `"score"`) })
	}
	r.until(func() bool { return r.model.Stats().Calls == 2 })
	r.post("/v1/recommend", r.request, 429, `"code":"overloaded"`)
	r.get("/readyz", 200)
	r.stop()
	r.until(r.draining.Load)
	r.device.Unlock()
	clients.Wait()
	testkit.Check(t, r.ended())
}

func TestADrainingServerIsAliveButNotReady(t *testing.T) {
	r := start(t, unchanged)
	r.draining.Store(true)
	r.get("/readyz", 503, "draining")
	r.get("/healthz", 200)
	r.post("/v1/recommend", r.request, 200)
}

func TestTimeLimits(t *testing.T) {
	r := start(t, func(o *Options) { o.Time = 500 * time.Millisecond })
	slow := testkit.Must(net.Dial("tcp", r.address))(t)
	testkit.CloseLater(t, slow)
	testkit.Must(fmt.Fprint(slow, "POST /v1/embed HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\n{"))(t)
	r.device.Lock()
	r.post("/v1/recommend", r.request, 504, `"code":"timeout"`)
	r.device.Unlock()
	if status := testkit.Must(bufio.NewReader(slow).ReadString('\n'))(t); !strings.Contains(status, "408") {
		t.Errorf("half a body gives %s", status)
	}
}

func TestReloading(t *testing.T) {
	r, path := start(t, unchanged), filepath.Join(t.TempDir(), "shop.model")
	replace := func(content []byte) {
		testkit.Check(t, os.WriteFile(path+".new", content, 0o600))
		testkit.Check(t, os.Rename(path+".new", path))
	}
	first, second := testkit.Must(os.ReadFile(shopModel))(t), testkit.Must(os.ReadFile(shopModelFP8))(t)
	firstID, secondID := r.model.ID(), testkit.Must(model.Read(shopModelFP8))(t).Describe().ID
	replace(first)
	ticks, forced := make(chan time.Time), make(chan os.Signal)
	go r.Follow(t.Context(), Watch{path, testkit.Must(os.Stat(path))(t), ticks, forced})
	look := func(id string, ok, failed int) {
		t.Helper()
		ticks <- time.Time{}
		ticks <- time.Time{} // taken once the first is dealt with
		r.post("/v1/recommend", r.request, 200, id)
		r.get("/metrics", 200, fmt.Sprintf(`{result="ok"} %d`, ok), fmt.Sprintf(`{result="failed"} %d`, failed))
	}
	look(firstID, 0, 0)
	replace(second[:len(second)/2])
	look(firstID, 0, 1)
	look(firstID, 0, 1)
	forced <- os.Interrupt
	look(firstID, 0, 2)
	testkit.Check(t, os.Remove(path))
	look(firstID, 0, 2)
	replace(second)
	look(secondID, 1, 2)
	replace(second)
	look(secondID, 1, 2)
}

func TestEveryDescribedRouteIsServed(t *testing.T) {
	r := start(t, unchanged)
	var description struct{ Paths map[string]map[string]any }
	testkit.Check(t, json.Unmarshal([]byte(r.get("/openapi.json", 200)), &description))
	for path, methods := range description.Paths {
		for method := range methods {
			r.expect(strings.ToUpper(method)+" "+path, strings.NewReader(strings.Replace(r.request, "{", `{"candidates":[],`, 1)), "", 200)
		}
	}
	if len(description.Paths) != 8 {
		t.Errorf("%d routes are described", len(description.Paths))
	}
}
