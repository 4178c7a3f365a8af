// Package s3 makes a file system of Amazon S3, or of a store with its protocol. Names are bucket/key.
package s3

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Scheme starts a path that is in the store.
const Scheme = "s3://"

// Tests shorten these.
var (
	// attempts is how often a request is made, or a download resumed without progress.
	attempts = 10
	// silence is how long a connection may carry nothing before it counts as dropped.
	silence = time.Minute
)

type client struct {
	minio.Core
	anonymous bool
}

// connect follows AWS's environment variables.
func connect(ctx context.Context) (*client, error) {
	endpoint, err := findEndpoint()
	if err != nil {
		return nil, err
	}
	secure := endpoint.Scheme == "https"
	transport, err := newTransport(secure)
	if err != nil {
		return nil, err
	}
	keys, err := findKeys(ctx, roleFor(endpoint))
	if err != nil {
		return nil, err
	}
	core, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: keys, Secure: secure, Transport: transport, MaxRetries: attempts,
		Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
	if err != nil {
		return nil, err
	}
	core.SetS3EnableDualstack(false) // which a private endpoint of a VPC does not answer for
	return &client{*core, keys == nil}, nil
}

func findEndpoint() (*url.URL, error) {
	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL must be only a scheme and a host, such as https://minio.example:9000")
	}
	return endpoint, nil
}

// roleFor returns the source of this machine's or container's role, or nil if it is not to be asked. A role's
// token is for AWS, and no other store is shown it.
func roleFor(endpoint *url.URL) credentials.Provider {
	host := strings.TrimSuffix(endpoint.Hostname(), ".cn")
	if !strings.HasSuffix(host, ".amazonaws.com") && !strings.HasSuffix(host, ".api.aws") {
		return nil
	}
	role := &credentials.IAM{Client: &http.Client{Timeout: 5 * time.Second}}
	if roleIsNamed() {
		return role
	}
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		return nil
	}
	role.Endpoint = os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")
	return role
}

// roleIsNamed reports whether EKS or ECS has given the container a role.
func roleIsNamed() bool {
	return cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"), os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != ""
}

// findKeys returns nil if there are none. Keys that are named but unusable are an error, and not a reason to take others.
func findKeys(ctx context.Context, role credentials.Provider) (*credentials.Credentials, error) {
	profile := os.Getenv("AWS_PROFILE")
	for _, source := range []struct {
		provider credentials.Provider
		named    bool
		name     string
	}{
		{provider: &credentials.EnvAWS{}},
		{&credentials.FileAWSCredentials{}, profile != "", "AWS_PROFILE " + profile},
		{role, roleIsNamed(), "the container's role"},
	} {
		if source.provider == nil {
			continue
		}
		keys := credentials.New(source.provider)
		switch found, err := keys.GetWithContext(&credentials.CredContext{Client: http.DefaultClient, Context: ctx}); {
		case err != nil && source.named:
			return nil, errors.New(source.name + " gives no keys: " + err.Error()) // a missing file here is no missing object
		case found.AccessKeyID != "" && found.SecretAccessKey != "":
			return keys, nil
		case found.AccessKeyID != "" || found.SecretAccessKey != "":
			return nil, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
		}
	}
	return nil, ctx.Err()
}

func newTransport(secure bool) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	dial, limit := transport.DialContext, silence
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn, limit}, nil
	}
	if bundle := os.Getenv("AWS_CA_BUNDLE"); bundle != "" && secure {
		text, _ := os.ReadFile(bundle)
		if transport.TLSClientConfig.RootCAs = x509.NewCertPool(); !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("AWS_CA_BUNDLE %s is not a readable file of certificates in PEM", bundle)
		}
	}
	return transport, nil
}

// impatientConn fails once nothing has moved either way for a time. HTTP has no such limit on a body.
type impatientConn struct {
	net.Conn
	limit time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.limit)) // it fails only where the read does
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.limit))
	return c.Conn.Write(p)
}

// explain puts the store's refusal in a file system's terms.
func (c *client) explain(err error) error {
	switch refusal := minio.ToErrorResponse(err); {
	case refusal.Code == "":
		return err
	case refusal.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case refusal.StatusCode == http.StatusForbidden && c.anonymous:
		return fmt.Errorf("%s refuses access, and no keys were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", c.EndpointURL().Host)
	default:
		return fmt.Errorf("%s answers %s: %w", c.EndpointURL().Host, refusal.Code, err)
	}
}
