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

// token is the bearer token that requests need. A nil one lets all pass.
type token struct {
	digest  atomic.Pointer[[sha256.Size]byte] // so that comparing takes as long for a token of any length
	path    string                            // to read again, if any
	failure string                            // of the last reading of the file, which is logged once
}

func newToken(options Options) (*token, error) {
	t := &token{path: options.TokenFile}
	var err error
	switch {
	case options.Token != "" && options.TokenFile != "":
		err = invalidf("give Options.Token or Options.TokenFile, not both")
	case options.Token != "":
		_, err = t.set(options.Token, "Options.Token")
	case options.TokenFile != "":
		_, err = t.read()
		// A pipe, as from a shell's <(...), can be read only once.
		if file, _ := os.Stat(t.path); file != nil && !file.Mode().IsRegular() {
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

func (t *token) guard(next http.Handler) http.Handler {
	if t == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		digest := sha256.Sum256([]byte(strings.TrimSpace(given)))
		if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(digest[:], t.digest.Load()[:]) == 1 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		(&refusal{status: http.StatusUnauthorized, Code: "unauthorized", Message: "send the header Authorization: Bearer TOKEN, with the server's token"}).ServeHTTP(w, r)
	})
}
