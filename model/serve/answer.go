package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/bridge"
	"github.com/transducer/transducer/model/internal/inside"
)

// jsonRoute makes a handler of a function that returns a reply's text, or nil if it has written the reply itself.
func (s *Server) jsonRoute(route string, allowed guard, reply func(*exchange) ([]byte, error)) http.Handler {
	return s.exchanging(route, func(x *exchange) {
		var text []byte
		status, err := http.StatusOK, x.admit(allowed)
		if err == nil {
			text, err = reply(x)
		}
		if err != nil {
			refused := x.refuse(err)
			status, text = refused.status, refused.body(x.user)
		}
		if text != nil {
			x.startWriting(len(text))
			send(x.w, status, text)
		}
	})
}

// receiveText returns the body as UTF-8, and reserves the memory for decoding its texts.
func (x *exchange) receiveText() ([]byte, error) {
	text, err := x.receive()
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(text, []byte("{")) {
		if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
			return nil, invalidf("the body cannot be read: %v", err)
		}
	}
	return text, x.ticket.reserve(len(text) * bodyCopies)
}

func (x *exchange) decode(text []byte, q *query, room *[]model.Event) (err error) {
	if err = inside.ParseRequest(text, x.admitList, &q.Request, room); err == nil {
		q.name, q.Ignored, err = x.modelNamed(text, q.Ignored)
	}
	return err
}

// decoded is the memory of a single request, kept for the next. Its history is most of what it would allocate.
type decoded struct {
	query
	room []model.Event
}

var decodeds = sync.Pool{New: func() any { return new(decoded) }}

func (d *decoded) release() {
	d.query = query{}
	decodeds.Put(d)
}

// modelNamed takes "model" from the fields that a request had no use for. A server of one model without a name has none either.
func (s *Server) modelNamed(text []byte, ignored []string) (name string, others []string, err error) {
	place := slices.Index(ignored, "model")
	if place < 0 || s.models[0].name == "" {
		return "", ignored, nil
	}
	name, err = bridge.ParseName(text, "model")
	return name, slices.Delete(ignored, place, place+1), err
}

func answering(call modelCall) func(*exchange) ([]byte, error) {
	return func(x *exchange) ([]byte, error) {
		text, err := x.receiveText()
		if err != nil {
			return nil, err
		}
		q := decodeds.Get().(*decoded)
		defer q.release()
		err = x.decode(text, &q.query, &q.room)
		if x.user = q.User; err != nil {
			return nil, err
		}
		x.releaseBody()
		a, err := x.ask(x.r.Context(), call, q.query)
		if err != nil {
			return nil, err
		}
		return a.line()
	}
}

func (x *exchange) answerBatch() ([]byte, error) {
	text, err := x.receiveText()
	if err != nil {
		return nil, err
	}
	parts, ignored, err := bridge.ParseBatch(text, x.admitList)
	if err != nil {
		return nil, err
	}
	queries := make([]query, len(parts))
	for i, part := range parts {
		err := x.decode(part, &queries[i], nil)
		if err != nil && !errors.Is(err, model.ErrInvalid) {
			return nil, within("requests", i, err)
		}
		queries[i].err = err
	}
	answers, err := x.askBatch(x.r.Context(), queries)
	if err != nil {
		return nil, err
	}
	replies := make([]json.RawMessage, len(answers))
	for i, a := range answers {
		if replies[i], err = a.line(); err != nil {
			return nil, err
		}
	}
	return jsonLine(struct {
		Replies []json.RawMessage `json:"replies"`
		Ignored []string          `json:"ignored,omitempty"`
	}{replies, ignored}), nil
}

// line fails for a score that is not a number.
func (a answer) line() ([]byte, error) {
	text, err := a.MarshalJSON()
	if err == nil && a.name != "" {
		text = append(strconv.AppendQuote(append(text[:len(text)-1], `,"model_name":`...), a.name), '}') // a name is plain ASCII
	}
	return append(text, '\n'), err
}

func jsonLine(value any) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it is given only text and finite numbers
	return line.Bytes()
}

func sendJSON(w http.ResponseWriter, status int, value any) { send(w, status, jsonLine(value)) }

var jsonType, noSniffing = []string{"application/json"}, []string{"nosniff"}

func send(w http.ResponseWriter, status int, body []byte) {
	header := w.Header()
	header["Content-Type"], header["X-Content-Type-Options"] = jsonType, noSniffing // replies repeat users' text
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client has gone
}
