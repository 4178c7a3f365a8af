// Package s3test starts a real S3 server on loopback, and points the environment at it and at nothing else.
package s3test

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/transducer/transducer/internal/testkit"
)

// variable names the program. .ci/run sets it, and a test then fails rather than skips.
const variable = "TRANSDUCER_MINIO"

// The server's keys, and its one bucket.
const (
	AccessKey = "transducer"
	SecretKey = "only-for-tests"
	Bucket    = "shop"
)

// Fault stands between a client and the server.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Server is a process that ends with its test.
type Server struct {
	Client *minio.Client // which no fault affects

	t     *testing.T
	fault atomic.Pointer[Fault]
}

// Isolate clears AWS's variables and files, and gives an endpoint on loopback at which nothing listens.
func Isolate(t *testing.T) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	absent := filepath.Join(t.TempDir(), "absent")
	t.Setenv("AWS_CONFIG_FILE", absent)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", absent)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ENDPOINT_URL", "http://"+freeAddress(t))
}

func freeAddress(t *testing.T) string {
	free := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	testkit.Check(t, free.Close())
	return free.Addr().String()
}

// Start starts MinIO.
func Start(t *testing.T) *Server {
	program, err := exec.LookPath(cmp.Or(os.Getenv(variable), "minio"))
	if err != nil && os.Getenv(variable) == "" {
		t.Skip("needs minio on the PATH, or in " + variable)
	}
	testkit.Check(t, err)
	Isolate(t)
	address := freeAddress(t)
	process := exec.CommandContext(t.Context(), program, "server", "--quiet", "--address", address, t.TempDir())
	process.Env = []string{
		"HOME=" + t.TempDir(), "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_DRIVE_SYNC=off", "MINIO_CI_CD=on",
	}
	process.Stderr = t.Output()
	testkit.Check(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() }) // it has been killed
	s := &Server{t: t}
	s.Client = testkit.Must(minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1}))(t)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := s.Client.MakeBucket(t.Context(), Bucket, minio.MakeBucketOptions{}); err == nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := s.fault.Load(); fault != nil {
			(*fault)(w, r, proxy)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() { front.CloseClientConnections(); front.Close() })
	t.Setenv("AWS_ENDPOINT_URL", front.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", SecretKey)
	return s
}

// Inject passes every request to the fault, until the test ends.
func (s *Server) Inject(t *testing.T, fault Fault) {
	s.fault.Store(&fault)
	t.Cleanup(func() { s.fault.Store(nil) })
}

// Put stores an object, and returns its path.
func (s *Server) Put(key, content string) string {
	if _, err := s.Client.PutObject(s.t.Context(), Bucket, key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{}); err != nil {
		s.t.Error(err)
	}
	return fmt.Sprintf("s3://%s/%s", Bucket, key)
}

// Get returns an object's content, or "" if there is none.
func (s *Server) Get(key string) string {
	object := testkit.Must(s.Client.GetObject(s.t.Context(), Bucket, key, minio.GetObjectOptions{}))(s.t)
	defer func() { _ = object.Close() }()
	content, _ := io.ReadAll(object)
	return string(content)
}

// IsDownload reports whether a request is for an object's bytes.
func IsDownload(r *http.Request) bool { return r.Header.Get("Range") != "" }

// Cut answers with so many bytes of the server's body, calls wait, and drops the connection.
func Cut(w http.ResponseWriter, r *http.Request, server http.Handler, bytes int, wait func()) {
	answer := httptest.NewRecorder()
	server.ServeHTTP(answer, r)
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Next(bytes))
	_ = http.NewResponseController(w).Flush()
	wait()
	panic(http.ErrAbortHandler)
}
