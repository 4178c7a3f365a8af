package model_test

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
)

func TestParseRequest(t *testing.T) {
	when := time.Unix(1260759144, 0)
	for text, want := range map[string]model.Request{
		` {} `: {},
		`{"user":7,"history":["31",9007199254740993],"top":5.0,"exclude":[7],"allow":[],"seen":"keep"}`: {
			User: "7", History: untimed("31", "9007199254740993"), Top: 5, Exclude: []string{"7"}, Allow: []string{}, Seen: model.SeenKeep,
		},
		`{"history":[{"item":"a","time":1260759144,"action":"x"},{"item":"b","time":"1260759144","action":8,"price":1}],"now":1260759144.5,"candidates":[]}`: {
			History: []model.Event{{Item: "a", Time: when, Action: "x"}, {Item: "b", Time: when, Action: "8"}}, Now: when.Add(time.Second / 2),
			Candidates: []string{}, Ignored: []string{"history.price"},
		},
		`{"now":"2009-12-14T02:52:24Z","allow":null,"top":null,"history":[{"item":1,"time":null}]}`: {Now: when.UTC(), History: untimed("1")},
		`{"now":0}`: {Now: time.Unix(0, 0)},
	} {
		if got := testkit.Must(model.ParseRequest([]byte(text)))(t); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v", text, got)
		}
	}
}

func TestParseRequestNamesTheField(t *testing.T) {
	for _, c := range [][3]string{
		{``, "", "not valid JSON"},
		{`{"history":[`, "", "not valid JSON"},
		{`{} {}`, "", "more text"},
		{`{"top":01}`, "", "not valid JSON"},
		{"{\"history\":[\"caf\xe9\"]}", "", "not UTF-8"},
		{strings.Repeat("[", 400) + strings.Repeat("]", 400), "", "nested"},
		{`{"context":{"a":[]}}`, "context.a", "a list"},
		{`["a"]`, "", "expected an object, found a list"},
		{`{"user":{}}`, "user", "an object"},
		{`{"history":"a b"}`, "history", "expected a list"},
		{`{"history":["a",null]}`, "history[1]", "null"},
		{`{"history":[{"id":"a"}]}`, "history[0].item", "missing"},
		{`{"history":["a",{"item":"b","time":"yesterday"}]}`, "history[1].time", `"yesterday" is neither Unix seconds nor RFC 3339`},
		{`{"history":[{"item":"b","time":1260759144000}]}`, "history[0].time", "milliseconds"},
		{`{"now":1.26e18}`, "now", "nanoseconds"},
		{`{"now":"9999-12-31T00:00:00Z"}`, "now", "future"},
		{`{"now":"NaN"}`, "now", "neither"},
		{`{"now":true}`, "now", "a boolean"},
		{`{"top":0}`, "top", "at least 1"},
		{`{"top":2.5}`, "top", "whole number"},
		{`{"top":"5"}`, "top", "a string"},
		{`{"allow":["a",["b"]]}`, "allow[1]", "a list"},
		{`{"seen":"no"}`, "seen", "keep"},
	} {
		_, err := model.ParseRequest([]byte(c[0]))
		refusedField(t, err, c[1], c[2])
	}
}

func TestSpellingsOfOneTime(t *testing.T) {
	for _, text := range []string{"2009-12-14t02:52:24z", "2009-12-14 02:52:24Z", "2009-12-14T03:52:24+01:00", "2009-12-14T02:52:24.25+0000", "2009-12-13 21:52:24-05"} {
		if got := testkit.Must(model.ParseRequest([]byte(`{"now":"` + text + `"}`)))(t).Now.Unix(); got != 1260759144 {
			t.Errorf("%s gives %d", text, got)
		}
	}
}

func TestRequestsSurviveJSON(t *testing.T) {
	random, awkward := rand.New(rand.NewPCG(1, 2)), []rune("07e.-\"\\<\n\x00é\u2028😀")
	moment := func() time.Time { return time.Unix(random.Int64N(1e10)-1e9, 0) }
	text := func() (text string) {
		for range random.IntN(6) {
			text += string(awkward[random.IntN(len(awkward))])
		}
		return text
	}
	for range 200 {
		want := model.Request{User: text(), Now: moment(), Top: random.IntN(3), Allow: [][]string{nil, {}, {text()}}[random.IntN(3)]}
		for range 1 + random.IntN(4) {
			want.History = append(want.History, model.Event{Item: text(), Time: moment()})
		}
		encoded := testkit.Must(json.Marshal(want))(t)
		var got model.Request
		if err := json.Unmarshal(encoded, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gives %+v, %v", encoded, got, err)
		}
	}
}

func TestReplyJSON(t *testing.T) {
	_, badTop := model.ParseRequest([]byte(`{"top":0}`))
	items := []model.Scored{{Item: "7", Label: "Salt & pepper", Score: 0.53}, {Item: "8"}}
	for want, reply := range map[string]model.Reply{
		`{"user":"u","model":"m","items":[{"item":"7","label":"Salt & pepper","score":0.53},{"item":"8","score":0}]}`: {User: "u", Model: "m", Items: items, Line: 2},
		`{"model":"m","items":[{"item":"8"}],"fallback":"popular","unknown":["9"]}`:                                   {Model: "m", Items: items[1:], Fallback: "popular", Unknown: []string{"9"}},
		`{"model":"m","items":[],"ignored":["x"]}`:                                                                    {Model: "m", Ignored: []string{"x"}},
		`{"line":3,"error":{"code":"invalid","field":"top","message":"0 is not a whole number of at least 1"}}`:       {Line: 3, Err: badTop},
	} {
		if got := string(testkit.Must(reply.MarshalJSON())(t)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestIDsStayText(t *testing.T) {
	odd := []string{"0108775", "108775", "9007199254740993", "NA"}
	m := testkit.Must(model.Load(saved(t, trained(t, smallConfig(t), true, odd...), model.SaveOptions{}), model.Options{Device: "cpu"}))(t)
	testkit.CloseLater(t, m)
	request := testkit.Must(model.ParseRequest([]byte(`{"history":["i1"],"allow":["0108775",108775,"NA",9007199254740993]}`)))(t)
	reply := testkit.Must(m.Recommend(t.Context(), request))(t)
	text := string(testkit.Must(json.Marshal(reply))(t))
	if !slices.Equal(slices.Sorted(slices.Values(ids(reply.Items))), odd) || !strings.Contains(text, `"item":"9007199254740993"`) || !strings.Contains(text, `"item":"0108775"`) {
		t.Errorf("got %s", text)
	}
}
