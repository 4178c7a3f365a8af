package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/transducer/transducer/model"
)

// statusClientGone is nginx's, and is only counted: nobody is left to receive it.
const statusClientGone = 499

type modelCall func(context.Context, model.Request) (model.Reply, error)

func (s *Server) answering(call modelCall) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The deadlines are set here, so that a slow client loses its ticket in any server. Only a writer without a connection refuses them.
		connection := http.NewResponseController(w)
		_ = connection.SetReadDeadline(time.Now().Add(s.options.Timeout))
		body, reply := http.MaxBytesReader(w, r.Body, s.options.MaxBody), model.Reply{Err: s.checkHeaders(r)}
		var ticket *ticket
		if reply.Err == nil {
			if ticket = s.admission.enter(); ticket == nil {
				reply.Err = model.ErrOverloaded
			} else {
				defer ticket.leave()
				reply = s.answer(r.Context(), call, body, ticket)
			}
		}
		status, text := s.encode(r, reply)
		if ticket != nil {
			ticket.settle(len(text))
		}
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
			// A client that is still sending would see a reset in place of the reply. One that waits to be asked is not asked.
			if ticket != nil || r.Header.Get("Expect") == "" {
				_, _ = io.Copy(io.Discard, body)
			}
		}
		_ = connection.SetWriteDeadline(time.Now().Add(s.options.Timeout))
		send(w, status, text)
	})
}

func (s *Server) checkHeaders(r *http.Request) error {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return invalidf("the body has the Content-Encoding %.40q; send it uncompressed", encoding)
	}
	if r.ContentLength > s.options.MaxBody {
		return s.bodyTooLarge()
	}
	return nil
}

func (s *Server) answer(ctx context.Context, call modelCall, body io.Reader, ticket *ticket) model.Reply {
	text, err := s.receive(body, ticket)
	if err != nil {
		return model.Reply{Err: err}
	}
	request, err := s.decode(text, ticket)
	if err != nil {
		return model.Reply{User: request.User, Err: err}
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	reply, err := call(ctx, request)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("there was no answer within the limit of %v: %w", s.options.Timeout, err)
	}
	reply.User, reply.Err = request.User, err
	return reply
}

func (s *Server) receive(body io.Reader, ticket *ticket) ([]byte, error) {
	text, err := io.ReadAll(meteredBody{transform.NewReader(body, unicode.BOMOverride(transform.Nop)), ticket})
	switch _, cut := errors.AsType[*http.MaxBytesError](err); {
	case err == nil, errors.Is(err, errNoMemory):
		return text, err
	case cut:
		return nil, s.bodyTooLarge()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &refusal{status: http.StatusRequestTimeout, Code: "timeout", Message: fmt.Sprintf("the body did not arrive within %v", s.options.Timeout)}
	}
	return nil, invalidf("the body cannot be read: %v", err)
}

// decode checks each list's length, and reserves its memory, before the list is made.
func (s *Server) decode(text []byte, ticket *ticket) (model.Request, error) {
	limits := &s.options
	request, err := model.ParseRequestWithin(text, func(field string, length int) error {
		switch {
		case field == "history" && length > limits.MaxHistory:
			return tooLarge(field, "it has %d events, and the limit is %d", length, limits.MaxHistory)
		case field == "history":
			return ticket.reserve(length * bytesPerEvent)
		case field == "candidates" && length > limits.MaxCandidates:
			return tooLarge(field, "it has %d entries, and the limit is %d", length, limits.MaxCandidates)
		case field == "candidates":
			return ticket.reserve(length * bytesPerItem)
		}
		return ticket.reserve(length * bytesPerID)
	})
	if err != nil {
		return request, err
	}
	if request.Top > limits.MaxTop && s.model.Describe().Items > limits.MaxTop {
		return request, tooLarge("top", "it is %d, and the limit is %d", request.Top, limits.MaxTop)
	}
	return request, ticket.reserve(len(text)*bodyCopies + min(request.Top, limits.MaxTop)*bytesPerItem)
}

func (s *Server) bodyTooLarge() error {
	return tooLarge("", "the body is larger than the limit of %d bytes", s.options.MaxBody)
}

func tooLarge(field, format string, args ...any) error {
	return &refusal{http.StatusRequestEntityTooLarge, "too_large", field, fmt.Sprintf(format, args...)}
}

func (s *Server) encode(r *http.Request, reply model.Reply) (status int, text []byte) {
	if refused, found := errors.AsType[*refusal](reply.Err); found {
		return refused.status, refused.body()
	}
	text, err := reply.MarshalJSON()
	if err != nil { // a score that is not a number
		reply.Err = err
		text, _ = reply.MarshalJSON()
	}
	if status = statusOf(reply.Err); status == http.StatusInternalServerError {
		s.options.Logger.Error(fmt.Sprintf("%s failed: %v", r.URL.Path, reply.Err))
	}
	return status, append(text, '\n')
}

func statusOf(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, model.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, model.ErrOverloaded):
		return http.StatusTooManyRequests
	case errors.Is(err, model.ErrClosed):
		return http.StatusServiceUnavailable
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout
	case errors.Is(err, context.Canceled):
		return statusClientGone
	}
	return http.StatusInternalServerError
}
