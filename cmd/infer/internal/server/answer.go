package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/transducer/transducer/model"
)

// statusClientGone is nginx's, and is only counted: nobody is left to receive it.
const statusClientGone = 499

type question func(context.Context, model.Request) (model.Reply, error)

// refusal is an error of the server's own, in the form that a model.Reply gives one.
type refusal struct {
	status  int
	Code    string `json:"code"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func (r *refusal) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	sendJSON(w, r.status, map[string]any{"error": r})
}

func tooLarge(field, format string, args ...any) error {
	return &refusal{http.StatusRequestEntityTooLarge, "too_large", field, fmt.Sprintf(format, args...)}
}

// recommend keeps the default number of items within the limit too.
func (s *Server) recommend(ctx context.Context, request model.Request) (model.Reply, error) {
	request.Top = cmp.Or(request.Top, min(model.DefaultTop, s.options.Top))
	return s.model.Recommend(ctx, request)
}

func (s *Server) answering(ask question) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := s.answer(ask, w, r)
		if refused, found := errors.AsType[*refusal](reply.Err); found {
			refused.ServeHTTP(w, r)
			return
		}
		body, err := reply.MarshalJSON()
		if err != nil { // a score that is not a number
			reply.Err = err
			body, _ = reply.MarshalJSON()
		}
		status := statusOf(reply.Err)
		switch status {
		case http.StatusTooManyRequests:
			w.Header().Set("Retry-After", "1")
		case http.StatusInternalServerError:
			s.options.Logger.Error(fmt.Sprintf("%s failed: %v", r.URL.Path, reply.Err))
		}
		send(w, status, append(body, '\n'))
	})
}

// answer takes a place before it reads the body, since parsing can cost more than the model.
func (s *Server) answer(ask question, w http.ResponseWriter, r *http.Request) model.Reply {
	select {
	case s.places <- struct{}{}:
		defer func() { <-s.places }()
	default:
		return model.Reply{Err: model.ErrOverloaded}
	}
	request, err := s.read(w, r)
	if err != nil {
		return model.Reply{User: request.User, Err: err}
	}
	ctx, cancel := context.WithTimeout(r.Context(), s.options.Time)
	defer cancel()
	reply, err := ask(ctx, request)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("there was no answer within the limit of %v: %w", s.options.Time, err)
	}
	reply.User, reply.Err = request.User, err
	return reply
}

func (s *Server) read(w http.ResponseWriter, r *http.Request) (model.Request, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return model.Request{}, &model.FieldError{Message: fmt.Sprintf("the body has the Content-Encoding %.40q; send it uncompressed", encoding)}
	}
	limits := &s.options.Limits
	var body []byte
	var err error
	if r.ContentLength <= limits.Body {
		body, err = io.ReadAll(transform.NewReader(http.MaxBytesReader(w, r.Body, limits.Body), unicode.BOMOverride(transform.Nop)))
	}
	switch _, cut := errors.AsType[*http.MaxBytesError](err); {
	case cut || r.ContentLength > limits.Body:
		return model.Request{}, tooLarge("", "the body is larger than the limit of %d bytes", limits.Body)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return model.Request{}, &refusal{status: http.StatusRequestTimeout, Code: "timeout", Message: fmt.Sprintf("the body did not arrive within %v", limits.Time)}
	case err != nil:
		return model.Request{}, &model.FieldError{Message: fmt.Sprintf("the body cannot be read: %v", err)}
	}
	request, err := model.ParseRequest(body)
	switch {
	case err != nil:
	case len(request.History) > limits.History:
		err = tooLarge("history", "it has %d events, and the limit is %d", len(request.History), limits.History)
	case len(request.Candidates) > limits.Candidates:
		err = tooLarge("candidates", "it has %d entries, and the limit is %d", len(request.Candidates), limits.Candidates)
	case request.Top > limits.Top && s.model.Describe().Items > limits.Top:
		err = tooLarge("top", "it is %d, and the limit is %d", request.Top, limits.Top)
	}
	return request, err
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

func sendJSON(w http.ResponseWriter, status int, value any) {
	body, _ := json.Marshal(value) // it is given only text and finite numbers
	send(w, status, append(body, '\n'))
}

func send(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff") // replies repeat users' text
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client has gone
}
