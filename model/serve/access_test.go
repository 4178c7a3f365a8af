package serve

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"log/slog"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
)

// direct gives the handler a request as from this machine, but for the headers, which may name its Host and Peer.
func (r *running) direct(route string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(route, " ")
	request, response := httptest.NewRequest(method, path, strings.NewReader(`{"events":[]}`)), httptest.NewRecorder()
	request.Header.Set("Host", "localhost:8080")
	request.Header.Set("Peer", "[::1]:5000")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host, request.RemoteAddr = request.Header.Get("Host"), request.Header.Get("Peer")
	r.ServeHTTP(response, request)
	return response
}

func TestWhoMayTouchEvents(t *testing.T) {
	const asUser, asAdmin = "Authorization: Bearer user", "Authorization: Bearer admin"
	events := inFolder(t)
	for _, c := range []struct {
		options Options
		gets    map[string]int
	}{
		{Options{}, map[string]int{
			"Host: 127.0.0.1": 200, "Host: [::1]": 200, "Peer: 192.0.2.1:5000": 403, "Host: shop.example": 403, "X-Forwarded-For: 192.0.2.1": 403, "Origin: null": 403,
		}},
		{Options{AllowAnonymous: true}, map[string]int{asAdmin: 403}},
		{Options{Token: "user"}, map[string]int{asUser: 403}},
		{Options{AdminToken: "admin"}, map[string]int{asUser: 401, "Host: localhost": 401, asAdmin: 200}},
		{Options{Token: "user", AdminToken: "admin"}, map[string]int{asUser: 403, asAdmin: 200}},
	} {
		c.options.Store = events
		r := open(t, c.options)
		for header, status := range c.gets {
			for _, route := range []string{"POST /v1/events", "GET /v1/events", "DELETE /v1/users/u"} {
				if got := r.direct(route, header); got.Code != status {
					t.Errorf("%s with %s under %+v gives %d and %s, want %d", route, header, c.options, got.Code, got.Body, status)
				}
			}
			if got := r.direct("POST /v1/recommend", header); got.Code != 200 {
				t.Errorf("asking with %s gives %s", header, got.Body)
			}
		}
	}
}

func TestTheLogHasRequestIDs(t *testing.T) {
	var log bytes.Buffer
	r := open(t, Options{Logger: slog.New(slog.NewJSONHandler(&log, nil)), LogRequests: true, Store: &failingScan{Store: inFolder(t)}})
	for _, c := range []struct{ route, given, level string }{
		{"POST /v1/recommend", "trace-1", "INFO"}, {"DELETE /v1/users/alice", "a\x1b[31m", "INFO"}, {"GET /v1/events", "", "ERROR"},
	} {
		log.Reset()
		response := r.direct(c.route, "X-Request-Id: "+c.given)
		var line struct {
			Level, Msg string
			Status     int
			ID         string `json:"request_id"`
		}
		testkit.Check(t, json.Unmarshal(log.Bytes(), &line))
		if id := response.Header().Get("X-Request-Id"); id == "" || (id == c.given) != (c.given == "trace-1") || line.ID != id || line.Level != c.level ||
			line.Status != response.Code || strings.Contains(log.String(), "alice") || strings.Contains(line.Msg, "/secret") != (c.level == "ERROR") {
			t.Errorf("%s has the id %q, and logs %s", c.route, id, &log)
		}
	}
}

// newPair makes a certificate for the loopback address, and adds it to those that a client trusts.
func newPair(t *testing.T, serial int64, trusted *x509.CertPool) (chain, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: testkit.Must(x509.CreateCertificate(nil, template, template, public, private))(t)})
	trusted.AppendCertsFromPEM(encoded)
	return string(encoded), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(private))(t)}))
}

func startTLS(t *testing.T) (*running, *tls.Config) {
	folder, client := t.TempDir(), &tls.Config{RootCAs: x509.NewCertPool()}
	options := Options{TLSCert: filepath.Join(folder, "cert.pem"), TLSKey: filepath.Join(folder, "key.pem")}
	chain, key := newPair(t, 1, client.RootCAs)
	replace(t, options.TLSCert, "\ufeff"+strings.ReplaceAll(chain, "\n", "\r\n"))
	replace(t, options.TLSKey, key)
	return start(t, options), client
}

func TestCertificatesReload(t *testing.T) {
	r, config := startTLS(t)
	shows := func(serial int64) {
		t.Helper()
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		response := testkit.Must(client.Get("https://" + r.address + "/metrics"))(t)
		testkit.CloseLater(t, response.Body)
		if got := response.TLS.PeerCertificates[0].SerialNumber.Int64(); got != serial || response.StatusCode != 200 {
			t.Errorf("got %s with certificate %d, want %d", response.Status, got, serial)
		}
	}
	shows(1)
	chain, key := newPair(t, 2, config.RootCAs)
	replace(t, r.options.TLSCert, chain)
	testkit.Fails(t, r.reload(false), "does not match")
	shows(1)
	replace(t, r.options.TLSKey, key)
	testkit.Check(t, r.reload(false))
	shows(2)
	r.get("/healthz", 400, "HTTPS")
}
