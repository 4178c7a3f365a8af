package model

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
)

// maxFields bounds a request's contexts, and the distinct fields that it may have beside those we know.
const maxFields = 1024

// ParseRequest decodes one JSON object. An id is a string, or a number taken as
// its digits; a time is Unix seconds or RFC 3339; null is an absent field; and other
// fields are listed in Ignored. The error is a [*FieldError]; the request then has only its User.
func ParseRequest(data []byte) (Request, error) { return ParseRequestWithin(data, nil) }

// ParseRequestWithin is [ParseRequest] for a server with limits of its own. Before it sets memory aside for
// a list ("history", "exclude", "allow", "items" or "candidates") it gives admit the length, and an error from
// admit is returned as it is. So a list that is too long costs no more than reading past it.
func ParseRequestWithin(data []byte, admit func(field string, length int) error) (Request, error) {
	return parseRequest(data, admit, nil)
}

// parseRequest may put the history in room, unless that is nil.
func parseRequest(data []byte, admit func(field string, length int) error, room *[]Event) (Request, error) {
	d, err := newDecoder(data, admit)
	if err != nil {
		return Request{}, err
	}
	defer d.release()
	d.room = room
	var request Request
	if err := d.document(func(name []byte) error { return d.requestField(&request, name) }); err != nil {
		return d.refuse(data, err)
	}
	if len(d.ignored) > 0 {
		request.Ignored = slices.Sorted(maps.Keys(d.ignored))
	}
	return request, nil
}

// UnmarshalJSON is [ParseRequest].
func (r *Request) UnmarshalJSON(data []byte) (err error) {
	*r, err = ParseRequest(data)
	return err
}

// refuse reads a request again, since its user or a fault of syntax may follow the field that failed.
func (d *decoder) refuse(data []byte, cause error) (Request, error) {
	var user string
	d.ResetBytes(data)
	err := d.document(func(name []byte) (err error) {
		if string(name) != "user" || !d.atText() {
			return d.skip(1)
		}
		user, err = d.id(place{name: "user"})
		return err
	})
	if err != nil {
		return Request{}, malformed(data, err)
	}
	return Request{User: user}, cause
}

func (d *decoder) requestField(r *Request, name []byte) (err error) {
	switch string(name) {
	case "user":
		r.User, err = d.id(place{name: "user"})
	case "history":
		r.History, err = d.history(name)
	case "now":
		r.Now, err = d.time(place{name: "now"})
	case "top":
		r.Top, err = d.count("top")
	case "exclude":
		r.Exclude, err = d.idList("exclude")
	case "allow":
		r.Allow, err = d.idList("allow")
	case "items":
		r.Items, err = d.idList("items")
	case "where":
		r.Where, err = d.words("where")
	case "boost":
		r.Boost, err = d.boosts()
	case "diversify":
		r.Diversify, err = d.diversify()
	case "candidates":
		r.Candidates, err = d.idList("candidates")
	case "context":
		r.Context, err = d.context()
	case "seen":
		r.Seen, err = d.seen()
	case "explain":
		if d.Next() != jx.Bool {
			return d.wrongKind("explain", "true or false")
		}
		r.Explain, err = d.Bool()
	default:
		err = d.ignore("", name)
	}
	return err
}

// ignore notes a field's name, and skips its value.
func (d *decoder) ignore(prefix string, name []byte) error {
	if field := append(append(make([]byte, 0, 64), prefix...), name...); !d.ignored[string(field)] {
		if len(d.ignored) == maxFields {
			return fieldf("", "the request has more than %d unknown fields", maxFields)
		}
		d.ignored[string(field)] = true
	}
	return d.skip(1)
}

func (d *decoder) event(index int) (event Event, err error) {
	field := func(name string) place { return place{"history", index, name} }
	if d.Next() != jx.Object {
		event.Item, err = d.id(field(""))
		return event, err
	}
	hasItem := false
	err = d.object("", func(name []byte) (err error) {
		switch string(name) {
		case "item":
			event.Item, err = d.id(field(".item"))
			hasItem = true
		case "time":
			event.Time, err = d.time(field(".time"))
		case "action":
			event.Action, err = d.id(field(".action"))
		default:
			err = d.ignore("history.", name)
		}
		return err
	})
	if err == nil && !hasItem {
		err = fieldf(field(".item").String(), "it is missing")
	}
	return event, err
}

// context takes numbers and booleans as their text, as a log's cells are.
func (d *decoder) context() (map[string]string, error) {
	context := map[string]string{}
	return context, d.object("context", func(name []byte) error {
		switch {
		case len(context) == maxFields:
			return fieldf("context", "it has more than %d fields", maxFields)
		case !d.atText() && d.Next() != jx.Bool:
			return d.wrongKind("context."+string(name), "a string")
		}
		text, err := d.text()
		context[string(name)] = string(text)
		return err
	})
}

func (d *decoder) idList(field string) ([]string, error) {
	return decodeList(d, field, d.ids[:], func(index int) (string, error) {
		return d.id(place{list: field, index: index})
	})
}

// place is where a value lies in a request. It is put in words only to report an error.
type place struct {
	list  string
	index int
	name  string
}

func (p place) String() string {
	if p.list == "" {
		return p.name
	}
	return fmt.Sprintf("%s[%d]%s", p.list, p.index, p.name)
}

func (d *decoder) id(field place) (string, error) {
	if !d.atText() {
		return "", d.wrongKind(field.String(), "an id")
	}
	text, err := d.text()
	return d.keep(text), err
}

func (d *decoder) time(field place) (time.Time, error) {
	if !d.atText() {
		return time.Time{}, d.wrongKind(field.String(), "a time")
	}
	text, err := d.text()
	if err != nil {
		return time.Time{}, err
	}
	seconds, err := strconv.ParseInt(string(text), 10, 64)
	switch {
	case err != nil:
		return parseTime(string(text), field)
	case !plausible(seconds):
		return time.Time{}, implausible(field.String(), seconds)
	}
	return time.Unix(seconds, 0), nil
}

// parseTime reads the forms other than whole seconds.
func parseTime(text string, field place) (time.Time, error) {
	// RFC 3339 allows a space for the T and lower case; strftime writes the offset without its colon.
	spelt := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if stamp, err := time.Parse(layout, spelt); err == nil && plausible(stamp.Unix()) {
			return stamp, nil
		} else if err == nil {
			return time.Time{}, fieldf(field.String(), "%q is too far in the future", text)
		}
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(seconds) < math.MaxInt64 {
		whole, fraction := math.Modf(seconds)
		if floor := int64(math.Floor(seconds)); !plausible(floor) {
			return time.Time{}, implausible(field.String(), floor)
		}
		return time.Unix(int64(whole), int64(fraction*float64(time.Second))), nil
	}
	return time.Time{}, fieldf(field.String(), "%.60q is neither Unix seconds nor RFC 3339", text)
}

func (d *decoder) count(field string) (int, error) {
	if d.Next() != jx.Number {
		return 0, d.wrongKind(field, "a number")
	}
	number, err := d.text()
	if err != nil {
		return 0, err
	}
	count, err := strconv.ParseFloat(string(number), 64)
	if err != nil || count < 1 || count != math.Trunc(count) {
		return 0, fieldf(field, "%.30s is not a whole number of at least 1", number)
	}
	return int(min(count, math.MaxInt32)), nil
}

func (d *decoder) seen() (Seen, error) {
	if d.Next() != jx.String {
		return "", d.wrongKind("seen", `"drop" or "keep"`)
	}
	text, err := d.text()
	if err != nil {
		return "", err
	}
	return chooseSeen(Seen(text), "")
}
