package serve

import (
	"bytes"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
)

func TestToken(t *testing.T) {
	r := start(t, Options{Token: "sesame"})
	for _, route := range []string{"POST /v1/recommend", "GET /v1/model", "GET /metrics", "GET /openapi.json"} {
		for header, status := range map[string]int{"": 401, "Bearer": 401, "Bearer sesam": 401, "Basic sesame": 401, "sesame": 401, "Bearer sesame": 200, "bearer  sesame": 200} {
			r.expect(route, strings.NewReader("{}"), header, status)
		}
	}
	r.get("/healthz", 200)
	r.get("/readyz", 200, r.model.ID())
}

func TestATokenFileIsFollowed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	replace(t, path, "\ufeffsesame\r\n")
	var notes bytes.Buffer
	r := start(t, Options{TokenFile: path, Logger: slog.New(slog.NewTextHandler(&notes, nil))})
	inForce := func(want string, failures int) {
		t.Helper()
		for range 2 {
			_ = r.reload(false)
		}
		for _, token := range []string{"", "sesame", "barley"} {
			r.expect("GET /v1/model", nil, "Bearer "+token, map[bool]int{true: 200, false: 401}[token == want])
		}
		if strings.Count(notes.String(), "level=ERROR") != failures || strings.Contains(notes.String(), want) {
			t.Errorf("want %d failures and no token in the log:\n%s", failures, &notes)
		}
	}
	inForce("sesame", 0)
	testkit.Check(t, os.WriteFile(path, []byte("barley"), 0o600))
	inForce("barley", 0)
	replace(t, path, "\n")
	inForce("barley", 1)
	testkit.Check(t, os.Remove(path))
	inForce("barley", 2)
	replace(t, path, "sesame")
	inForce("sesame", 2)
}

// claiming is a loopback listener that gives another address as its own.
type claiming struct {
	net.Listener
	address net.Addr
}

func (c claiming) Addr() net.Addr { return c.address }

func TestOtherMachinesNeedAToken(t *testing.T) {
	for ip, reachable := range map[string]bool{"": true, "0.0.0.0": true, "::": true, "192.0.2.1": true, "127.0.0.2": false, "::1": false} {
		address := &net.TCPAddr{IP: net.ParseIP(ip), Port: 8080}
		if err := (Options{}).CheckAddress(address); (err != nil) != reachable {
			t.Errorf("%v gives %v", address, err)
		}
		for _, options := range []Options{{Token: "sesame"}, {TokenFile: "token"}, {AllowAnonymous: true}} {
			testkit.Check(t, options.CheckAddress(address))
		}
	}
	listener := claiming{testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t), &net.TCPAddr{Port: 8080}}
	kerneltest.Refused(t, open(t, Options{}).Serve(t.Context(), listener), "Options.AllowAnonymous")
}
