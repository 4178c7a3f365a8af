package model_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strconv"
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
		`{"explain":true,"context":{"a":true,"b": 1.50,"c":"\u00e9","d":null}}`:                     {Explain: true, Context: map[string]string{"a": "true", "b": "1.50", "c": "é"}},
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
		{`{"explain":"yes"}`, "explain", "true or false"},
		{`{"top":0,"history":[1,]}`, "", "not valid JSON"},
		{`{"history":[1]} x`, "", "more text"},
		{`{"history":[1]}"`, "", "more text"},
		{`{"x":` + strings.Repeat(`{"x":[`, 200) + strings.Repeat("]}", 200) + "}", "", "nested"},
		{`{"allow":[` + strings.Repeat("1,", 3000) + `{}]}`, "allow[3000]", "an object"},
		{`{"exclude":[` + strings.Repeat("1,", 1<<22) + `1]}`, "exclude", "4194305 entries"},
		{manyFields(1025), "", "1024 unknown fields"},
		{`{"context":` + manyFields(1025) + "}", "context", "1024 fields"},
	} {
		_, err := model.ParseRequest([]byte(c[0]))
		refusedField(t, err, c[1], c[2])
	}
}

func manyFields(count int) string {
	fields := make([]string, count)
	for i := range fields {
		fields[i] = fmt.Sprintf(`"f%d":1`, i)
	}
	return "{" + strings.Join(fields, ",") + "}"
}

func TestARefusedRequestKeepsItsUser(t *testing.T) {
	if got, err := model.ParseRequest([]byte(`{"history":[1],"top":0,"user":"u"}`)); err == nil || !reflect.DeepEqual(got, model.Request{User: "u"}) {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestListsOfEveryLengthAreAdmittedWhole(t *testing.T) {
	for _, length := range []int{1, 1023, 1024, 1025, 5000} {
		var want model.Request
		for i := range length {
			want.History = append(want.History, model.Event{Item: fmt.Sprint("item", i), Time: time.Unix(int64(i), 0)})
			want.Allow = append(want.Allow, strconv.Itoa(i))
		}
		admitted := map[string]int{}
		got := testkit.Must(model.ParseRequestWithin(testkit.Must(want.MarshalJSON())(t), func(field string, length int) error {
			admitted[field] += length
			return nil
		}))(t)
		if !reflect.DeepEqual(got, want) || !maps.Equal(admitted, map[string]int{"history": length, "allow": length}) {
			t.Errorf("lists of %d give %d events and %d ids, after admitting %v", length, len(got.History), len(got.Allow), admitted)
		}
	}
}

func TestParsingAllocatesOnlyWhatItReturns(t *testing.T) {
	const entries, slack = 500_000, 2 << 20
	ones, tooLong := "["+strings.Repeat("1,", entries-1)+"1]", errors.New("too long")
	for _, c := range []struct {
		text  string
		err   error
		bytes uint64
	}{
		{`{"history":` + ones + `}`, tooLong, 0},
		{`{"other":` + ones + `}`, nil, 0},
		{`{"history":[{"item":1,"other":` + ones + `}]}`, nil, 0},
		{`{"top":` + ones + `}`, model.ErrInvalid, 0},
		{`{"other":` + ones, model.ErrInvalid, 0},
		{`{"allow":` + ones + `}`, nil, 17 * entries},
	} {
		var before, after runtime.MemStats
		text := []byte(c.text)
		runtime.ReadMemStats(&before)
		_, err := model.ParseRequestWithin(text, func(field string, length int) error {
			if field == "history" && length > 20_000 {
				return tooLong
			}
			return nil
		})
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, c.err) || allocated > c.bytes+slack {
			t.Errorf("%.40s allocates %d bytes, and gives %v", text, allocated, err)
		}
	}
}

func BenchmarkParseRequest(b *testing.B) {
	request := model.Request{User: "u1"}
	for i := range 200 {
		request.History = append(request.History, model.Event{Item: strconv.Itoa(i * 37), Time: time.Unix(1260759144+int64(i), 0)})
	}
	text := testkit.Must(request.MarshalJSON())(b)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		testkit.Must(model.ParseRequest(text))(b)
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
		want := model.Request{User: text(), Now: moment(), Top: random.IntN(3), Allow: [][]string{nil, {}, {text()}}[random.IntN(3)], Explain: random.IntN(2) == 0}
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
		`{"model":"m","items":[{"item":"7","score":3,"terms":{"sequence":1.5,"trend":0,"history":1.5}}]}`:             {Model: "m", Items: []model.Scored{{Item: "7", Score: 3, Terms: &model.Terms{Sequence: 1.5, History: 1.5}}}},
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
