package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/transducer/transducer/model"
)

// statusClientGone is nginx's, and is only counted: nobody is left to receive it.
const statusClientGone = 499

var codes = map[int]string{
	http.StatusBadRequest: "invalid", http.StatusUnauthorized: "unauthorized", http.StatusForbidden: "forbidden",
	http.StatusNotFound: "not_found", http.StatusMethodNotAllowed: "wrong_method", http.StatusRequestTimeout: "timeout",
	http.StatusRequestEntityTooLarge: "too_large", http.StatusTooManyRequests: "overloaded", statusClientGone: "internal",
	http.StatusInternalServerError: "internal", http.StatusServiceUnavailable: "unavailable", http.StatusGatewayTimeout: "timeout",
}

// refusal is an error as a client gets it, in the form that a model.Reply gives one.
type refusal struct {
	status  int
	cause   error  // for the log, where it says more than a client should know
	Code    string `json:"code"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

func refusef(status int, field, format string, args ...any) *refusal {
	return &refusal{status: status, Code: codes[status], Field: field, Message: fmt.Sprintf(format, args...)}
}

func tooLarge(field, format string, args ...any) error {
	return refusef(http.StatusRequestEntityTooLarge, field, format, args...)
}

func refusalOf(err error) *refusal {
	if refused, found := errors.AsType[*refusal](err); found {
		return refused
	}
	if failed, found := errors.AsType[*storeError](err); found {
		return failed.refusal()
	}
	if field, found := errors.AsType[*model.FieldError](err); found {
		return refusef(http.StatusBadRequest, field.Field, "%s", field.Message)
	}
	refused := refusef(statusOf(err), "", "%v", err)
	if errors.Is(err, model.ErrClosed) {
		refused.Code = "closed"
	}
	return refused
}

func statusOf(err error) int {
	switch {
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

// within names the part of a batch that an error is about.
func within(list string, index int, err error) error {
	refused := *refusalOf(err)
	if part := fmt.Sprintf("%s[%d]", list, index); refused.Field != "" {
		refused.Field = part + "." + refused.Field
	} else if refused.status < http.StatusTooManyRequests {
		refused.Field = part
	}
	return &refused
}

func (r *refusal) Error() string {
	if r.Field != "" {
		return r.Field + ": " + r.Message
	}
	return r.Message
}

// Is lets a refusal that names a part of a request stand for the error that it was.
func (r *refusal) Is(kind error) bool {
	return kind == model.ErrInvalid && r.status == http.StatusBadRequest
}

func (r *refusal) ServeHTTP(w http.ResponseWriter, _ *http.Request) { send(w, r.status, r.body("")) }

func (r *refusal) body(user string) []byte {
	return jsonLine(struct {
		User  string   `json:"user,omitempty"`
		Error *refusal `json:"error"`
	}{user, r})
}
