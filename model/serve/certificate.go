package serve

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"sync/atomic"
)

// certificate is what new TLS connections are shown.
type certificate struct {
	chainPath, keyPath string
	chain, key         []byte // as last accepted
	current            atomic.Pointer[tls.Certificate]
}

func newCertificate(options Options) (*certificate, error) {
	c := &certificate{chainPath: options.TLSCert, keyPath: options.TLSKey}
	switch {
	case c.chainPath == "" && c.keyPath == "":
		return nil, nil
	case c.chainPath == "" || c.keyPath == "":
		return nil, invalidf("TLS needs both Options.TLSCert and Options.TLSKey")
	}
	_, err := c.read()
	return c, err
}

// read keeps the old pair while the files do not match, as between the replacing of one and of the other.
func (c *certificate) read() (changed bool, err error) {
	chain, chainErr := os.ReadFile(c.chainPath)
	key, keyErr := os.ReadFile(c.keyPath)
	if err := cmp.Or(chainErr, keyErr); err != nil || c.chain != nil && bytes.Equal(chain, c.chain) && bytes.Equal(key, c.key) {
		return false, err
	}
	const byteOrderMark = "\ufeff"
	pair, err := tls.X509KeyPair(bytes.TrimPrefix(chain, []byte(byteOrderMark)), bytes.TrimPrefix(key, []byte(byteOrderMark)))
	if err != nil {
		return false, fmt.Errorf("%s and %s: %w", c.chainPath, c.keyPath, err)
	}
	c.chain, c.key = chain, key
	c.current.Store(&pair)
	return true, nil
}

func (c *certificate) config() *tls.Config {
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil }}
}
