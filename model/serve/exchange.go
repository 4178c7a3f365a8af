package serve

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	requestIDHeader = "X-Request-Id"
	maxRequestID    = 128
)

// exchange is one request on its way through the server, as JSON or as gRPC.
type exchange struct {
	*Server
	w     http.ResponseWriter
	r     *http.Request
	route string
	id    string

	body    io.Reader
	buffer  *bytes.Buffer
	ticket  *ticket
	user    string   // to repeat in an error
	chosen  *served  // the model that answers, once that is known
	refused *refusal // nil if all went well
}

// exchanging gives each request an id and deadlines, and counts and logs it.
func (s *Server) exchanging(route string, serve func(*exchange)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		x := &exchange{Server: s, w: w, r: r, route: route, id: requestID(r), body: http.MaxBytesReader(w, r.Body, s.options.MaxBody)}
		defer x.end(started)
		w.Header()[requestIDHeader] = []string{x.id}
		// The deadlines are set here, so that a slow client loses its ticket in any server. Only a writer without a connection refuses them.
		if r.Body != http.NoBody { // without one, the deadline would cancel the request
			_ = http.NewResponseController(w).SetReadDeadline(started.Add(s.options.Timeout))
		}
		serve(x)
	})
}

// requestID is the caller's own, if that is fit for a log.
func requestID(r *http.Request) string {
	if id := r.Header.Get(requestIDHeader); id != "" && len(id) <= maxRequestID && !strings.ContainsFunc(id, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return id
	}
	return strconv.FormatUint(rand.Uint64()|1<<63, 16)
}

// admit takes a place among the requests in progress.
func (x *exchange) admit(allowed guard) error {
	if err := allowed(x.r); err != nil {
		return err
	}
	if encoding := x.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return invalidf("the body has the Content-Encoding %.40q; send it uncompressed", encoding)
	}
	if x.r.ContentLength > x.options.MaxBody {
		return x.bodyTooLarge()
	}
	if x.ticket = x.admission.enter(); x.ticket == nil {
		return errNoPlace
	}
	return nil
}

func (s *Server) bodyTooLarge() error {
	return tooLarge("", "the body is larger than the limit of %d bytes", s.options.MaxBody)
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// receive returns the body, which is the exchange's until it ends.
func (x *exchange) receive() ([]byte, error) {
	x.buffer = buffers.Get().(*bytes.Buffer)
	_, err := x.buffer.ReadFrom(meteredBody{x.body, x.ticket})
	if err == nil || errors.Is(err, errNoMemory) {
		return x.buffer.Bytes(), err
	}
	if _, cut := errors.AsType[*http.MaxBytesError](err); cut {
		return nil, x.bodyTooLarge()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, refusef(http.StatusRequestTimeout, "", "the body did not arrive within %v", x.options.Timeout)
	}
	return nil, invalidf("the body cannot be read: %v", err)
}

// releaseBody lets go of a body that has been decoded.
func (x *exchange) releaseBody() {
	if x.buffer != nil && x.buffer.Cap() <= ownBytes/2 {
		x.buffer.Reset()
		buffers.Put(x.buffer)
	}
	x.buffer = nil
}

// refuse notes why the request failed.
func (x *exchange) refuse(err error) *refusal {
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("there was no answer within the limit of %v: %w", x.options.Timeout, err)
	}
	switch x.refused = refusalOf(err); x.refused.status {
	case http.StatusUnauthorized:
		x.w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		x.w.Header().Set("Retry-After", "1")
	case http.StatusTooManyRequests:
		x.w.Header().Set("Retry-After", "1")
		// A client that is still sending would see a reset in place of the reply. One that waits to be asked is not asked.
		if x.ticket != nil || x.r.Header.Get("Expect") == "" {
			x.releaseBody()
			x.ticket.settle(0)
			_, _ = io.Copy(io.Discard, x.body)
		}
	}
	return x.refused
}

// startWriting is called with the size of each reply, or part of one, before it is written.
func (x *exchange) startWriting(bytes int) {
	x.releaseBody()
	x.ticket.settle(bytes)
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(x.options.Timeout))
}

func (x *exchange) end(started time.Time) {
	x.ticket.leave()
	status, took, counted := http.StatusOK, time.Since(started), x.metrics.unassigned
	if x.refused != nil {
		status = x.refused.status
	}
	if x.chosen != nil {
		counted = x.chosen.metrics.requestMetrics
	}
	counted.observe(x.route, status, took)
	if failed := status == http.StatusInternalServerError || status == http.StatusServiceUnavailable && x.outage.due(); failed || x.options.LogRequests {
		x.log(failed, status, took)
	}
}

// log names the route and not the path, which may hold a user's id.
func (x *exchange) log(failed bool, status int, took time.Duration) {
	level, message := slog.LevelInfo, fmt.Sprintf("%s %s gave %d in %v", x.r.Method, x.route, status, took.Round(time.Microsecond))
	attributes := []slog.Attr{slog.String("request_id", x.id), slog.String("route", x.route), slog.Int("status", status), slog.Float64("seconds", took.Seconds())}
	if x.chosen != nil {
		if attributes = append(attributes, slog.String("model", x.chosen.model.ID())); x.chosen.name != "" {
			attributes = append(attributes, slog.String("model_name", x.chosen.name))
		}
	}
	if x.refused != nil {
		attributes = append(attributes, slog.String("code", x.refused.Code))
	}
	if failed {
		level, message = slog.LevelError, fmt.Sprintf("%s failed: %v", x.route, cmp.Or[error](x.refused.cause, x.refused))
	}
	x.options.Logger.LogAttrs(x.r.Context(), level, message, attributes...)
}
