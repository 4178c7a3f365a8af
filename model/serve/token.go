package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxTokenBytes = 4 << 10

// token is a bearer token. A nil one matches nothing.
type token struct {
	digest atomic.Pointer[[sha256.Size]byte] // so that comparing takes as long for a token of any length
	path   string                            // to read again, if any
}

// newToken takes the option of a name, and that name's option for a file.
func newToken(name, text, path string) (*token, error) {
	t := &token{path: path}
	var err error
	switch {
	case text != "" && path != "":
		err = invalidf("give Options.%s or Options.%[1]sFile, not both", name)
	case text != "":
		_, err = t.set(text, "Options."+name)
	case path != "":
		_, err = t.read()
		if !rereadable(path) {
			t.path = ""
		}
	default:
		t = nil
	}
	return t, err
}

// set refuses an empty token, which would otherwise leave the server open by mistake.
func (t *token) set(text, source string) (changed bool, err error) {
	words := strings.Fields(text)
	if len(words) != 1 {
		return false, invalidf("%s must hold one token, and has %d words", source, len(words))
	}
	digest := sha256.Sum256([]byte(words[0]))
	old := t.digest.Swap(&digest)
	return old != nil && *old != digest, nil
}

func (t *token) read() (changed bool, err error) {
	file, err := os.Open(t.path)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxTokenBytes+1))
	if err != nil {
		return false, err
	}
	if len(text) > maxTokenBytes {
		return false, fmt.Errorf("%s is larger than the limit of %d bytes for a token", t.path, maxTokenBytes)
	}
	return t.set(string(text), t.path)
}

func (t *token) matches(r *http.Request) bool {
	if t == nil {
		return false
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	digest := sha256.Sum256([]byte(strings.TrimSpace(given)))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(digest[:], t.digest.Load()[:]) == 1
}
