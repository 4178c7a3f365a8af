package model

import (
	"maps"
	"slices"
	"time"

	"github.com/go-faster/jx"

	"github.com/transducer/transducer/model/internal/bridge"
)

// The server's other bodies are decoded here, so that their ids, times and errors are those of a request.
func init() {
	bridge.ParseEvents = func(data []byte, admit func(string, int) error) ([]bridge.PostedEvent, []string, error) {
		return parseList(data, "events", admit, (*decoder).postedEvent)
	}
	bridge.ParseBatch = func(data []byte, admit func(string, int) error) ([][]byte, []string, error) {
		return parseList(data, "requests", admit, func(d *decoder, _ int) ([]byte, error) {
			start := d.Decoder
			if err := d.skip(2); err != nil { // which bounds its depth
				return nil, err
			}
			d.Decoder = start
			return d.Raw()
		})
	}
	bridge.ParseName = func(data []byte, field string) (name string, err error) {
		_, err = parseObject(data, field, nil, func(d *decoder) (err error) {
			name, err = d.id(place{name: field})
			return err
		})
		return name, err
	}
	bridge.ParseRequest = func(data []byte, admit func(string, int) error, into, room any) (err error) {
		*into.(*Request), err = parseRequest(data, admit, room.(*[]Event))
		return err
	}
	bridge.ParseTime = func(text, field string) (time.Time, error) { return parseTime(text, place{name: field}) }
}

// parseObject decodes one field of an object, and lists the others.
func parseObject(data []byte, field string, admit func(string, int) error, decode func(*decoder) error) (ignored []string, err error) {
	d, err := newDecoder(data, admit)
	if err != nil {
		return nil, err
	}
	defer d.release()
	err = d.document(func(name []byte) error {
		if string(name) == field {
			return decode(d)
		}
		return d.ignore("", name)
	})
	if err != nil {
		_, err = d.refuse(data, err)
		return nil, err
	}
	return slices.Sorted(maps.Keys(d.ignored)), nil
}

func parseList[E any](data []byte, field string, admit func(string, int) error, decode func(*decoder, int) (E, error)) (list []E, ignored []string, err error) {
	ignored, err = parseObject(data, field, admit, func(d *decoder) (err error) {
		if list != nil {
			return fieldf(field, "it is given twice")
		}
		list, err = decodeList(d, field, nil, func(index int) (E, error) { return decode(d, index) })
		return err
	})
	if err == nil && list == nil {
		err = fieldf(field, `it is missing: send {"%s":[...]}`, field)
	}
	return list, ignored, err
}

func (d *decoder) postedEvent(index int) (event bridge.PostedEvent, err error) {
	field := func(name string) place { return place{"events", index, name} }
	if d.Next() != jx.Object {
		return event, d.wrongKind(field("").String(), "an object")
	}
	err = d.object("", func(name []byte) (err error) {
		switch string(name) {
		case "id":
			event.ID, err = d.id(field(".id"))
		case "user":
			event.User, err = d.id(field(".user"))
		case "item":
			event.Item, err = d.id(field(".item"))
		case "action":
			event.Action, err = d.id(field(".action"))
		case "time":
			event.Time, err = d.time(field(".time"))
		default:
			err = d.ignore("events.", name)
		}
		return err
	})
	return event, err
}
