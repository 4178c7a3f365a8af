package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/valyala/fastjson"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
)

// ParseRequest decodes one JSON object. An id is a string, or a number taken as
// its digits; a time is Unix seconds or RFC 3339; null is an absent field; and other
// fields are listed in Ignored. The error is a [*FieldError]; the request then has only its User.
func ParseRequest(data []byte) (Request, error) {
	if err := checkJSON(data); err != nil {
		return Request{}, err
	}
	parser := parsers.Get()
	defer parsers.Put(parser)
	value, err := parser.ParseBytes(data)
	if err != nil {
		return Request{}, arch.Fieldf("", "the request is nested more than %d deep", fastjson.MaxDepth)
	}
	var request Request
	if err := eachField("", value, request.parseField); err != nil {
		user, _ := textOf(value.Get("user"))
		return Request{User: user}, err
	}
	slices.Sort(request.Ignored)
	request.Ignored = slices.Compact(request.Ignored)
	return request, nil
}

// parsers build no maps, which would cost more than a GPU takes over the request. They accept more than JSON.
var parsers fastjson.ParserPool

func checkJSON(data []byte) error {
	switch {
	case !utf8.Valid(data):
		return arch.Fieldf("", "the request is not UTF-8")
	case json.Valid(data):
		return nil
	}
	if err := json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage)); err != nil {
		return arch.Fieldf("", "the request is not valid JSON: %v", err)
	}
	return arch.Fieldf("", "more text follows the request, and there can be only one a line")
}

// eachField parses the fields of an object that are not null, until one fails.
func eachField(field string, value *fastjson.Value, parse func(name []byte, value *fastjson.Value) error) (err error) {
	if value.Type() != fastjson.TypeObject {
		return wrongKind(field, value, "an object")
	}
	value.GetObject().Visit(func(name []byte, value *fastjson.Value) {
		if err == nil && value.Type() != fastjson.TypeNull {
			err = parse(name, value)
		}
	})
	return err
}

// UnmarshalJSON is [ParseRequest].
func (r *Request) UnmarshalJSON(data []byte) (err error) {
	*r, err = ParseRequest(data)
	return err
}

func (r *Request) parseField(key []byte, value *fastjson.Value) (err error) {
	switch name := string(key); name {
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
		if value.Type() != fastjson.TypeString {
			return wrongKind(name, value, `"drop" or "keep"`)
		}
		r.Seen, err = core.ChooseSeen(Seen(value.GetStringBytes()), "")
	default:
		r.Ignored = append(r.Ignored, name)
	}
	return err
}

func (r *Request) parseEvent(index int, value *fastjson.Value) (event Event, err error) {
	field := func(name string) func() string { return func() string { return eventField(index, name) } }
	if value.Type() != fastjson.TypeObject {
		event.Item, err = parseID(value, field(""))
		return event, err
	}
	hasItem := false
	err = eachField("", value, func(name []byte, value *fastjson.Value) (err error) {
		switch string(name) {
		case "item":
			event.Item, err = parseID(value, field(".item"))
			hasItem = true
		case "time":
			event.Time, err = parseTime(value, field(".time"))
		case "action":
			event.Action, err = parseID(value, field(".action"))
		default:
			r.Ignored = append(r.Ignored, "history."+string(name))
		}
		return err
	})
	if err == nil && !hasItem {
		err = arch.Fieldf(eventField(index, ".item"), "it is missing")
	}
	return event, err
}

// parseContext takes numbers and booleans as their text, as a log's cells are.
func parseContext(value *fastjson.Value) (map[string]string, error) {
	context := map[string]string{}
	return context, eachField("context", value, func(name []byte, value *fastjson.Value) error {
		text, found := textOf(value)
		if flag, err := value.Bool(); err == nil {
			text = strconv.FormatBool(flag)
		} else if !found {
			return wrongKind("context."+string(name), value, "a string")
		}
		context[string(name)] = text
		return nil
	})
}

func parseList[E any](field string, value *fastjson.Value, parse func(index int, value *fastjson.Value) (E, error)) ([]E, error) {
	elements, err := value.Array()
	if err != nil {
		return nil, wrongKind(field, value, "a list")
	}
	list := make([]E, len(elements))
	for i, element := range elements {
		if list[i], err = parse(i, element); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func parseIDs(field string, value *fastjson.Value) ([]string, error) {
	return parseList(field, value, func(index int, value *fastjson.Value) (string, error) {
		return parseID(value, func() string { return fmt.Sprintf("%s[%d]", field, index) })
	})
}

// textOf returns a string, or a number's digits.
func textOf(value *fastjson.Value) (text string, found bool) {
	switch {
	case value == nil:
	case value.Type() == fastjson.TypeString:
		return string(value.GetStringBytes()), true
	case value.Type() == fastjson.TypeNumber:
		return value.String(), true
	}
	return "", false
}

// parseID, like parseTime, asks for the field's name only to report an error.
func parseID(value *fastjson.Value, field func() string) (string, error) {
	id, found := textOf(value)
	if !found {
		return "", wrongKind(field(), value, "an id")
	}
	return id, nil
}

func parseTime(value *fastjson.Value, field func() string) (time.Time, error) {
	if seconds := value.GetInt64(); seconds != 0 && plausible(seconds) { // the usual form, without a copy of its text
		return time.Unix(seconds, 0), nil
	}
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
		if stamp, err := time.Parse(layout, spelt); err == nil && plausible(stamp.Unix()) {
			return stamp, nil
		} else if err == nil {
			return time.Time{}, arch.Fieldf(field(), "%q is too far in the future", text)
		}
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(seconds) < math.MaxInt64 {
		whole, fraction := math.Modf(seconds)
		if floor := int64(math.Floor(seconds)); !plausible(floor) {
			return time.Time{}, implausible(field(), floor)
		}
		return time.Unix(int64(whole), int64(fraction*float64(time.Second))), nil
	}
	return time.Time{}, arch.Fieldf(field(), "%.60q is neither Unix seconds nor RFC 3339", text)
}

func parseTop(value *fastjson.Value) (int, error) {
	if value.Type() != fastjson.TypeNumber {
		return 0, wrongKind("top", value, "a number")
	}
	number := value.String()
	top, err := strconv.ParseFloat(number, 64)
	if err != nil || top < 1 || top != math.Trunc(top) {
		return 0, arch.Fieldf("top", "%.30s is not a whole number of at least 1", number)
	}
	return int(min(top, math.MaxInt32)), nil
}

var kindNames = map[fastjson.Type]string{
	fastjson.TypeNull: "null", fastjson.TypeTrue: "a boolean", fastjson.TypeFalse: "a boolean", fastjson.TypeNumber: "a number",
	fastjson.TypeString: "a string", fastjson.TypeArray: "a list", fastjson.TypeObject: "an object",
}

func wrongKind(field string, value *fastjson.Value, wanted string) error {
	return arch.Fieldf(field, "expected %s, found %s", wanted, kindNames[value.Type()])
}
