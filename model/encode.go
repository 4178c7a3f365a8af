package model

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"
)

// MarshalJSON writes what [ParseRequest] reads, with times as Unix seconds.
func (r Request) MarshalJSON() ([]byte, error) {
	type event struct {
		Item   string `json:"item"`
		Time   *int64 `json:"time,omitempty"`
		Action string `json:"action,omitempty"`
	}
	var history []event // none at all lets a server use the stored one
	if r.History != nil {
		history = make([]event, len(r.History))
	}
	for i, e := range r.History {
		history[i] = event{e.Item, unixSeconds(e.Time), e.Action}
	}
	return marshal(struct {
		User       string            `json:"user,omitempty"`
		History    []event           `json:"history,omitzero"`
		Items      []string          `json:"items,omitempty"`
		Now        *int64            `json:"now,omitempty"`
		Top        int               `json:"top,omitempty"`
		Exclude    []string          `json:"exclude,omitempty"`
		Allow      []string          `json:"allow,omitzero"`
		Seen       Seen              `json:"seen,omitempty"`
		Where      string            `json:"where,omitempty"`
		Boost      []Boost           `json:"boost,omitempty"`
		Diversify  Diversify         `json:"diversify,omitzero"`
		Candidates []string          `json:"candidates,omitzero"`
		Context    map[string]string `json:"context,omitzero"`
		Explain    bool              `json:"explain,omitempty"`
	}{r.User, history, r.Items, unixSeconds(r.Now), r.Top, r.Exclude, r.Allow, r.Seen, r.Where, r.Boost, r.Diversify, r.Candidates, r.Context, r.Explain})
}

func unixSeconds(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(t.Unix())
}

func (r Reply) marshalError() ([]byte, error) {
	type problem struct {
		Code    string `json:"code"`
		Field   string `json:"field,omitempty"`
		Message string `json:"message"`
	}
	cause := problem{Code: "internal", Message: r.Err.Error()}
	switch {
	case errors.Is(r.Err, ErrInvalid):
		cause.Code = "invalid"
	case errors.Is(r.Err, ErrOverloaded):
		cause.Code = "overloaded"
	case errors.Is(r.Err, ErrClosed):
		cause.Code = "closed"
	case errors.Is(r.Err, context.DeadlineExceeded):
		cause.Code = "timeout"
	}
	if field, found := errors.AsType[*FieldError](r.Err); found {
		cause.Field, cause.Message = field.Field, field.Message
	}
	return marshal(struct {
		Line  int     `json:"line,omitempty"`
		User  string  `json:"user,omitempty"`
		Error problem `json:"error"`
	}{r.Line, r.User, cause})
}

// marshal leaves the escaping of HTML to the encoder that called MarshalJSON.
func marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}
