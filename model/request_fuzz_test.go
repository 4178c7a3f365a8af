package model_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
)

var requestSeeds = []string{
	`{"user":"u1","history":[{"item":"i1","time":1260759144,"action":"click"},{"item":"i2","time":"2009-12-14T03:52:25+01:00"}],"now":1260759200.5}`,
	`{"history":["i3",4,"\u0069\u0035"],"top":5,"exclude":["i7"],"allow":["i7","i8",9],"seen":"keep"}`,
	`{"user":7,"history":["i1","\ud83d\ude00"],"candidates":["i7","é"],"context":{"a":true,"b":1.5},"other":[{}]}`,
}

// FuzzRequest takes any text from parsing to replies.
func FuzzRequest(f *testing.F) {
	m := testkit.Must(trained(f, smallConfig(f), true).Open(model.Options{Device: "cpu", CacheBytes: 1 << 20}))(f)
	testkit.CloseLater(f, m)
	for _, seed := range requestSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) { checkRequest(t, m, text) })
}

func TestMangledRequests(t *testing.T) {
	m := testkit.Must(trained(t, smallConfig(t), true).Open(model.Options{Device: "cpu", CacheBytes: 1 << 20}))(t)
	testkit.CloseLater(t, m)
	random, accepted := rand.New(rand.NewPCG(1, 2)), 0
	pieces := []string{"", `"`, `\`, `\u0000`, `\ud800`, "{", "]", ",", "null", "-", "0", "e99", "999999999999", "\xff", `"time":0,`, `"now":"0001-01-01T00:00:00Z",`}
	for range 4000 {
		text := []byte(requestSeeds[random.IntN(len(requestSeeds))])
		for range 1 + random.IntN(2) {
			at := random.IntN(len(text))
			text = slices.Replace(text, at, min(at+random.IntN(3), len(text)), []byte(pieces[random.IntN(len(pieces))])...)
		}
		if checkRequest(t, m, text) {
			accepted++
		}
	}
	if accepted < 200 {
		t.Errorf("only %d requests got past the parser", accepted)
	}
}

// checkRequest requires that a text is refused as invalid, or else is JSON, means what it would
// mean written again, and gets replies that are JSON. It reports whether the text was parsed.
func checkRequest(t *testing.T, m *model.Model, text []byte) bool {
	request, err := model.ParseRequest(text)
	if err != nil {
		if problem, named := errors.AsType[*model.FieldError](err); !named || problem.Field != "" && !json.Valid(text) {
			t.Fatalf("%q gives %v", text, err)
		}
		return false
	}
	written := testkit.Must(request.MarshalJSON())(t)
	again, err := model.ParseRequest(written)
	if !json.Valid(text) || err != nil || !bytes.Equal(testkit.Must(again.MarshalJSON())(t), written) {
		t.Fatalf("%q is written as %s, which gives %+v and %v", text, written, again, err)
	}
	requests := []model.Request{request}
	for _, reply := range slices.Concat(
		testkit.Must(m.RecommendBatch(t.Context(), requests))(t), testkit.Must(m.ScoreBatch(t.Context(), requests))(t), testkit.Must(m.EmbedBatch(t.Context(), requests))(t),
	) {
		if reply.Err != nil && !errors.Is(reply.Err, model.ErrInvalid) || !json.Valid(testkit.Must(reply.MarshalJSON())(t)) {
			t.Fatalf("%q gives %+v", text, reply)
		}
	}
	return true
}
