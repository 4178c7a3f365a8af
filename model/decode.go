package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
)

// ParseRequest decodes one JSON object. An id is a string, or a number taken as
// its digits; a time is Unix seconds or RFC 3339; null is an absent field; and other
// fields are listed in Ignored. The error is a [*FieldError]; the request then has only its User.
func ParseRequest(data []byte) (Request, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return Request{}, arch.Fieldf("", "the request is not valid JSON: %v", err)
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return Request{}, arch.Fieldf("", "more text follows the request, and there can be only one a line")
	}
	fields, isObject := value.(map[string]any)
	if !isObject {
		return Request{}, wrongKind("", value, "an object")
	}
	var request Request
	if err := request.parseField("user", fields["user"]); err != nil {
		return Request{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := request.parseField(name, fields[name]); err != nil {
			return Request{User: request.User}, err
		}
	}
	slices.Sort(request.Ignored)
	request.Ignored = slices.Compact(request.Ignored)
	return request, nil
}

// UnmarshalJSON is [ParseRequest].
func (r *Request) UnmarshalJSON(data []byte) (err error) {
	*r, err = ParseRequest(data)
	return err
}

func (r *Request) parseField(name string, value any) (err error) {
	if value == nil {
		return nil
	}
	switch name {
	case "user":
		r.User, err = parseID(value, func() string { return name })
	case "history":
		r.History, err = parseList(name, value, r.parseEvent)
	case "now":
		r.Now, err = parseTime(value, func() string { return name })
	case "top":
		r.Top, err = parseTop(value)
	case "exclude":
		r.Exclude, err = parseIDs(name, value)
	case "allow":
		r.Allow, err = parseIDs(name, value)
	case "candidates":
		r.Candidates, err = parseIDs(name, value)
	case "context":
		r.Context, err = parseContext(value)
	case "seen":
		word, isText := value.(string)
		if !isText {
			return wrongKind(name, value, `"drop" or "keep"`)
		}
		r.Seen, err = core.ChooseSeen(Seen(word), "")
	default:
		r.Ignored = append(r.Ignored, name)
	}
	return err
}

func (r *Request) parseEvent(index int, value any) (event Event, err error) {
	fields, isObject := value.(map[string]any)
	if !isObject {
		event.Item, err = parseID(value, func() string { return eventField(index, "") })
		return event, err
	}
	if fields["item"] == nil {
		return event, arch.Fieldf(eventField(index, ".item"), "it is missing")
	}
	if event.Item, err = parseID(fields["item"], func() string { return eventField(index, ".item") }); err != nil {
		return event, err
	}
	for name, value := range fields {
		if value != nil && name != "item" && name != "time" && name != "action" {
			r.Ignored = append(r.Ignored, "history."+name)
		}
	}
	if fields["action"] != nil {
		if event.Action, err = parseID(fields["action"], func() string { return eventField(index, ".action") }); err != nil {
			return event, err
		}
	}
	if fields["time"] != nil {
		event.Time, err = parseTime(fields["time"], func() string { return eventField(index, ".time") })
	}
	return event, err
}

// parseContext takes numbers and booleans as their text, as a log's cells are.
func parseContext(value any) (map[string]string, error) {
	fields, isObject := value.(map[string]any)
	if !isObject {
		return nil, wrongKind("context", value, "an object")
	}
	context := make(map[string]string, len(fields))
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if text, found := textOf(fields[name]); found {
			context[name] = text
		} else if flag, found := fields[name].(bool); found {
			context[name] = strconv.FormatBool(flag)
		} else if fields[name] != nil {
			return nil, wrongKind("context."+name, fields[name], "a string")
		}
	}
	return context, nil
}

func parseList[E any](field string, value any, parse func(index int, value any) (E, error)) ([]E, error) {
	elements, isList := value.([]any)
	if !isList {
		return nil, wrongKind(field, value, "a list")
	}
	list := make([]E, len(elements))
	for i, element := range elements {
		var err error
		if list[i], err = parse(i, element); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func parseIDs(field string, value any) ([]string, error) {
	return parseList(field, value, func(index int, value any) (string, error) {
		return parseID(value, func() string { return fmt.Sprintf("%s[%d]", field, index) })
	})
}

// textOf returns a string, or a number's digits.
func textOf(value any) (text string, found bool) {
	if number, isNumber := value.(json.Number); isNumber {
		return number.String(), true
	}
	text, found = value.(string)
	return text, found
}

// parseID, like parseTime, asks for the field's name only to report an error.
func parseID(value any, field func() string) (string, error) {
	id, found := textOf(value)
	if !found {
		return "", wrongKind(field(), value, "an id")
	}
	return id, nil
}

func parseTime(value any, field func() string) (time.Time, error) {
	text, found := textOf(value)
	if !found {
		return time.Time{}, wrongKind(field(), value, "a time")
	}
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		if !plausible(seconds) {
			return time.Time{}, implausible(field(), seconds)
		}
		return time.Unix(seconds, 0), nil
	}
	// RFC 3339 allows a space for the T and lower case; strftime writes the offset without its colon.
	spelt := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if stamp, err := time.Parse(layout, spelt); err == nil {
			return stamp, nil
		}
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(seconds) < math.MaxInt64 {
		whole, fraction := math.Modf(seconds)
		if !plausible(int64(whole)) {
			return time.Time{}, implausible(field(), int64(whole))
		}
		return time.Unix(int64(whole), int64(fraction*float64(time.Second))), nil
	}
	return time.Time{}, arch.Fieldf(field(), "%.60q is neither Unix seconds nor RFC 3339", text)
}

func parseTop(value any) (int, error) {
	number, isNumber := value.(json.Number)
	if !isNumber {
		return 0, wrongKind("top", value, "a number")
	}
	top, err := number.Float64()
	if err != nil || top < 1 || top != math.Trunc(top) {
		return 0, arch.Fieldf("top", "%.30s is not a whole number of at least 1", number)
	}
	return int(min(top, math.MaxInt32)), nil
}

func wrongKind(field string, value any, wanted string) error {
	kind := "null"
	switch value.(type) {
	case bool:
		kind = "a boolean"
	case json.Number:
		kind = "a number"
	case string:
		kind = "a string"
	case []any:
		kind = "a list"
	case map[string]any:
		kind = "an object"
	}
	return arch.Fieldf(field, "expected %s, found %s", wanted, kind)
}
