package model_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/transducer/transducer/model"
)

// An escape in its key sends a history the general way.
func TestPlainHistoriesAreReadAsAnyOther(t *testing.T) {
	random, accepted := rand.New(rand.NewPCG(7, 8)), 0
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	value := func(usual ...string) string {
		if random.IntN(12) > 0 {
			return pick(usual...)
		}
		return pick(`""`, `0`, `01`, `-1`, `1.5`, `1e3`, `null`, `true`, `"a\"b"`, `"\u0041"`, "\"\t\"", `"é"`, `[]`, `{}`, `100000000000`, `99999999999`, `18446744073709551617`, `"17"`, `"T"`, ``)
	}
	for range 20_000 {
		var events []string
		for range random.IntN(4) {
			fields := []string{`"item":` + value(`"a"`, `31`), `"time" : ` + value(`1751300000`, `"2025-07-01T09:00:00+01:00"`), `"action":` + value(`"click"`), pick(`"item":7`, `"time":3`, `"other":1`)}
			fields = fields[random.IntN(10)/9 : 1+random.IntN(4)]
			random.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
			events = append(events, pick("{"+strings.Join(fields, pick(",", ", "))+"}", "{\r\n"+strings.Join(fields, ",")+" }", value(`"b"`, `5`),
				`{"item":`+value(`"c"`, `"c d"`)+`,"time":`+value(`1751300000`, `7`, `10000000000`)+"}"))
		}
		rest := `"` + pick(":", " : ") + "[" + strings.Join(events, pick(",", " ,\n")) + "]" + pick("}", `,"top":3}`, ` , "user":"u","history":[9] } `, `,"x":[[1]],"exclude":[2]}`, "}}")
		if at := 1 + random.IntN(len(rest)-1); random.IntN(4) == 0 {
			rest = rest[:at] + pick("", "", ",", `"`, " ", "\x00", "]", "0") + rest[at+random.IntN(2):]
		}
		start := pick(`{"`, `{"user":"v", "`)
		got, gotErr := model.ParseRequest([]byte(start + "history" + rest))
		want, wantErr := model.ParseRequest([]byte(start + `hist\u006fry` + rest))
		if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q gives %v and %v, want %v and %v", rest, got, gotErr, want, wantErr)
		}
		if gotErr == nil && len(got.History) > 0 {
			accepted++
		}
	}
	if accepted < 5000 {
		t.Errorf("only %d histories were valid", accepted)
	}
	for _, length := range []int{1023, 1024, 1025} {
		request, err := model.ParseRequest([]byte(`{"history":[` + strings.Repeat(`{"item":1,"action":2},`, length-1) + "3]}"))
		if err != nil || len(request.History) != length || request.History[length-1] != (model.Event{Item: "3"}) {
			t.Errorf("%d events give %d and %v", length, len(request.History), err)
		}
	}
}
