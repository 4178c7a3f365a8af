package serve

import (
	"bufio"
	"context"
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
	shopModel    = "../../testdata/shop.model"
	shopModelFP8 = "../../testdata/shop-fp8.model"
	shopBlend    = "../../testdata/shop-blend.model"
	shopRequests = "../../testdata/requests.jsonl"
)

// held is a device that gives no results while its lock is taken, and fails once it has a fault.
type held struct {
	kernels.Device
	sync.Mutex
	fault error
}

func (d *held) Read(dst []byte, src kernels.Buffer, offset int) error {
	d.Lock()
	defer d.Unlock()
	if d.fault != nil {
		return d.fault
	}
	return d.Device.Read(dst, src, offset)
}

// running is a server of a copy of the shop's model, on a loopback port of its own. It watches no file unless told to.
type running struct {
	*Server
	t       *testing.T
	device  *held
	path    string
	address string
	client  *http.Client
	request string // a good one
	stop    context.CancelFunc
	ended   func() error
}

func start(t *testing.T, options Options) *running { return startWith(t, options, shopModel) }

func startWith(t *testing.T, options Options, path string) *running {
	r := openWith(t, options, 0, ModelFile{Path: path})
	r.serve(testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t))
	t.Cleanup(func() { testkit.Check(t, r.ended()) })
	return r
}

// open leaves it to the test to serve.
func open(t *testing.T, options Options) *running {
	return openWith(t, options, 0, ModelFile{Path: shopModel})
}

func openWith(t *testing.T, options Options, cacheBytes int, files ...ModelFile) *running {
	r := &running{t: t, device: &held{Device: cpu.New()}, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	testkit.CloseLater(t, r.device)
	for i, file := range files {
		files[i].Path = filepath.Join(t.TempDir(), "shop.model")
		replace(t, files[i].Path, contentOf(t, file.Path))
	}
	if r.path = files[0].Path; options.Watch == 0 {
		options.Watch = -1
	}
	r.Server = testkit.Must(OpenAll(t.Context(), files, model.Options{Backend: r.device, CacheBytes: cacheBytes}, options))(t)
	testkit.CloseLater(t, r.Server)
	r.request, _, _ = strings.Cut(contentOf(t, shopRequests), "\n")
	return r
}

func (r *running) serve(listener net.Listener) {
	ctx, stop := context.WithCancel(r.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.Serve(ctx, listener) }()
	r.address, r.stop, r.ended = listener.Addr().String(), stop, sync.OnceValue(func() error { return <-ended })
}

// mount serves from another's server, which has no time limits.
func (r *running) mount() *running {
	host := httptest.NewServer(r)
	r.t.Cleanup(host.Close)
	r.address = host.Listener.Addr().String()
	return r
}

func contentOf(t *testing.T, path string) string { return string(testkit.Must(os.ReadFile(path))(t)) }

func replace(t *testing.T, path, content string) {
	testkit.Check(t, os.WriteFile(path+".new", []byte(content), 0o600))
	testkit.Check(t, os.Rename(path+".new", path))
}

// ones is a request with a list of so many entries, in the fewest bytes.
func ones(field string, length int) string {
	return fmt.Sprintf(`{"%s":[%s1]}`, field, strings.Repeat("1,", length-1))
}

// begin opens a connection, and sends the headers of a request and perhaps only a part of its body.
func (r *running) begin(length int, sent string) net.Conn {
	connection := testkit.Must(net.Dial("tcp", r.address))(r.t)
	testkit.CloseLater(r.t, connection)
	r.send(connection, length, sent)
	return connection
}

func (r *running) send(connection net.Conn, length int, sent string) {
	r.t.Helper()
	testkit.Must(fmt.Fprintf(connection, "POST /v1/recommend HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", length, sent))(r.t)
}

// receive reads a reply whole, and checks its status.
func (r *running) receive(connection net.Conn, status int) (closing bool) {
	r.t.Helper()
	response := testkit.Must(http.ReadResponse(bufio.NewReader(connection), nil))(r.t)
	defer func() { _ = response.Body.Close() }()
	if body := testkit.Must(io.ReadAll(response.Body))(r.t); response.StatusCode != status {
		r.t.Errorf("got %d and %.300s, want %d", response.StatusCode, body, status)
	}
	return response.Close
}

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

func (r *running) awaitMetric(line string) {
	r.t.Helper()
	r.until(func() bool { return strings.Contains(r.get("/metrics", 200), "\ntransducer_"+line+"\n") })
}

func (r *running) until(happened func() bool) {
	r.t.Helper()
	for end := time.Now().Add(time.Minute); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			r.t.Fatal("it never happened")
		}
	}
}
