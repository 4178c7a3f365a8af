package model

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-faster/jx"
)

// MarshalJSON writes the items, the vector or, if Err is set, the error with its code and field.
func (r Reply) MarshalJSON() ([]byte, error) {
	if r.Err != nil {
		return r.marshalError()
	}
	const usualHead, usualItem, usualNumber = 128, 48, 12
	w := replyWriter{Writer: jx.Writer{Buf: make([]byte, 0, usualHead+usualItem*len(r.Items)+usualNumber*len(r.Vector))}}
	if w.ObjStart(); r.User != "" {
		w.text(`"user":`, r.User)
		w.Comma()
	}
	w.text(`"model":`, r.Model)
	w.textIfAny(`,"ranker":`, r.Ranker)
	if r.Vector != nil {
		w.list(`,"vector":[`, len(r.Vector), func(i int) { w.number("", r.Vector[i]) })
	} else {
		var tasks []string
		if len(r.Tasks) > 0 {
			tasks = slices.Sorted(maps.Keys(r.Tasks))
		}
		w.list(`,"items":[`, len(r.Items), func(i int) { w.item(&r, i, tasks) })
	}
	w.textIfAny(`,"fallback":`, r.Fallback)
	w.textsIfAny(`,"unknown":[`, r.Unknown)
	w.textsIfAny(`,"ignored":[`, r.Ignored)
	if w.ObjEnd(); w.err != nil {
		return nil, w.err
	}
	return w.Buf, nil
}

// replyWriter writes what encoding/json would, whose reflection costs a server more than its GPU takes over a request.
// Each method first writes the punctuation and the key that it is given.
type replyWriter struct {
	jx.Writer
	err error
}

func (w *replyWriter) item(r *Reply, i int, tasks []string) {
	item := &r.Items[i]
	w.text(`{"item":`, item.Item)
	w.textIfAny(`,"label":`, item.Label)
	scored := r.Fallback == "" && !item.Unscored
	if scored {
		w.number(`,"score":`, item.Score)
	}
	if terms := item.Terms; terms != nil {
		w.number(`,"terms":{"sequence":`, terms.Sequence)
		w.number(`,"trend":`, terms.Trend)
		if w.number(`,"history":`, terms.History); terms.Boost != 0 {
			w.number(`,"boost":`, terms.Boost)
		}
		if terms.Ranker != 0 {
			w.number(`,"ranker":`, terms.Ranker)
		}
		w.ObjEnd()
	}
	if before := `,"tasks":{`; scored && tasks != nil {
		for _, name := range tasks {
			w.text(before, name)
			w.number(":", r.Tasks[name][i])
			before = ","
		}
		w.ObjEnd()
	}
	w.ObjEnd()
}

func (w *replyWriter) list(before string, length int, write func(i int)) {
	w.RawStr(before)
	for i := range length {
		if i > 0 {
			w.Comma()
		}
		write(i)
	}
	w.ArrEnd()
}

func (w *replyWriter) text(before, text string) {
	w.Buf = append(w.Buf, before...)
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := marshal(text) // any text has a form
			w.Raw(quoted)
			return
		}
	}
	w.Buf = append(append(append(w.Buf, '"'), text...), '"')
}

func (w *replyWriter) textIfAny(before, text string) {
	if text != "" {
		w.text(before, text)
	}
}

func (w *replyWriter) textsIfAny(before string, texts []string) {
	if len(texts) > 0 {
		w.list(before, len(texts), func(i int) { w.text("", texts[i]) })
	}
}

func (w *replyWriter) number(before string, value float32) {
	if !(max(value, -value) <= math.MaxFloat32) {
		w.err = fmt.Errorf("the reply has the number %v, which JSON cannot hold", value)
	}
	w.Buf = append(w.Buf, before...)
	w.Float32(value)
}
