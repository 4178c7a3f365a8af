package s3

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/transducer/transducer/cmd/infer/internal/s3/s3test"
	"github.com/transducer/transducer/internal/testkit"
)

// No provider of a role is called here: it would ask the machine's metadata address.
func TestARoleIsOnlyForAWS(t *testing.T) {
	s3test.Isolate(t)
	aws := &url.URL{Host: "s3.eu-west-1.amazonaws.com"}
	if roleFor(aws) != nil {
		t.Error("AWS_EC2_METADATA_DISABLED has no effect")
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "")
	for host, want := range map[string]bool{aws.Host: true, "s3.cn-north-1.amazonaws.com.cn": true, "127.0.0.1:9000": false, "amazonaws.com.example": false} {
		if got := roleFor(&url.URL{Host: host}) != nil; got != want {
			t.Errorf("%s: %v", host, got)
		}
	}
}

func TestWhereKeysComeFrom(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials")
	testkit.Check(t, os.WriteFile(file, []byte("[night]\r\naws_access_key_id = profile\r\naws_secret_access_key = s\r\n"), 0o600))
	role := &credentials.Static{Value: credentials.Value{AccessKeyID: "role", SecretAccessKey: "s"}}
	for want, settings := range map[string][]string{
		"role":                          nil,
		"profile":                       {"AWS_PROFILE", "night"},
		"variable":                      {"AWS_PROFILE", "night", "AWS_ACCESS_KEY_ID", "variable", "AWS_SECRET_ACCESS_KEY", "s"},
		"AWS_PROFILE day gives no keys": {"AWS_PROFILE", "day"},
		"only one of":                   {"AWS_ACCESS_KEY_ID", "variable"},
	} {
		s3test.Isolate(t)
		t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
		for i := 0; i < len(settings); i += 2 {
			t.Setenv(settings[i], settings[i+1])
		}
		if keys, err := findKeys(t.Context(), role); err != nil {
			fails(t, err, want)
		} else if got := testkit.Must(keys.GetWithContext(nil))(t).AccessKeyID; got != want {
			t.Errorf("got the keys of the %s, want %s", got, want)
		}
	}
}

func TestEndpoints(t *testing.T) {
	s3test.Isolate(t)
	t.Setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:9/")
	if got := testkit.Must(findEndpoint())(t).Host; got != "127.0.0.1:9" {
		t.Errorf("got %s", got)
	}
	for _, bad := range []string{"127.0.0.1:9", "localhost:9", "http://127.0.0.1:9/bucket", "http://key:hush@127.0.0.1:9"} {
		t.Setenv("AWS_ENDPOINT_URL_S3", bad)
		if _, err := findEndpoint(); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}
