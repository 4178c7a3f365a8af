package dataset_test

import (
	"strings"
	"testing"

	"github.com/transducer/transducer/model/dataset"
)

func itemsOf(log *dataset.Log, user int) string {
	var items []string
	for _, item := range log.History(user).Items {
		items = append(items, log.Items[item])
	}
	return strings.Join(items, " ")
}

func TestAFinerTimeBesideADay(t *testing.T) {
	if got := itemsOf(read(t, dataset.Options{}, fixture(t, "cases/day_beside_time.csv")), 0); got != "901 902 903" {
		t.Errorf("got %s", got)
	}
	type dayRow struct {
		User, Item string
		Date       int32 `parquet:"date,date"`
		Millis     int64 `parquet:"event_ts_ms"`
	}
	expectLogs(t, []reading{
		{content: "user,item,date,time\nu,a,2024-01-31,1706706300\n", want: "u: a@1706706300"},
		{content: `{"user":"u","item":"a","date":"2024-01-31","time_utc":"2024-01-31 13:05"}`, want: "u: a@1706706300"},
		{content: parquetOf(t, []dayRow{{"u", "a", 19753, 1706706300000}}), want: "u: a@1706706300"},
		{content: "user,item,date,time_ms\n,,(day),(ms)\nu,a,20240131.0,1706706300000.0\nu,b,20240131.0,1706706301000.0\n", want: "u: a@1706706300 b@1706706301"},
		{content: "user,item,date,time_ms\nu,a,2024-01-31,250\n", want: "u: a@1706659200"},
		{content: "user,item,date,signed_up,duration\nu,a,2024-01-31,2020-01-01 10:00,03:45\n", want: "u: a@1706659200"},
	})
	expectErrors(t, []reading{
		{content: "user,item,date,clicked\nu,a,2024-01-31,2024-01-31 13:05\n", want: `Options.Time="clicked" or Options.Time="date"`},
		{content: "user,item,date,Uhrzeit\nu,a,31.01.2024,13:05\n", want: "Options.Time=3+4"},
		{content: "user,item,day,time\nu,a,31.01.2024,13:05\n", want: "Options.Time=3+4"},
	})
}

func TestAColumnOrdersTheEventsOfOneTime(t *testing.T) {
	content := fixture(t, "cases/day_plus_offset.csv")
	expectInSummary(t, read(t, dataset.Options{}, content), `give Options.Order="timeframe"`)
	log := read(t, dataset.Options{Order: "timeframe"}, content)
	if got := show(log); !strings.HasPrefix(got, "41: 7001@1646697600 7002@1646697600 7003@1646697600;") || log.Summary.Notes != nil {
		t.Errorf("got %s\n%s", got, log.Summary)
	}
	byN := dataset.Options{Order: "n"}
	expectLogs(t, []reading{
		{"user,item,n\nu,e,9007199254740993\nu,d,9007199254740992\nu,b,-0.25\nu,a,-0.5\nu,c,1e1\n", byN, "u: a@0 b@0 c@0 d@0 e@0"},
		{"user,item,time,n\nu,d,6,0\nu,b,5,2\nu,c,5,2\nu,a,5,1\n", byN, "u: a@5 b@5 c@5 d@6"},
		{`{"user":"u","items":["b","a"],"n":[2,1]}`, byN, "u: a@0 b@0"},
	})
	expectErrors(t, []reading{{"user,item,n\nu,a,1\nu,b,\n", byN, `line 3: column "n": "" is not a plain number`}})
}

func TestRatingsWithoutAHeader(t *testing.T) {
	for _, separator := range []string{"\t", ",", ";", " ", "|", "\x01"} {
		content := strings.ReplaceAll("196/242/3/881250949\n186/302/4.5/891717742\n196/377/1/878887116\n", "/", separator)
		expectLogs(t, []reading{{content: content, want: "186: 302@891717742; 196: 377@878887116 242@881250949"}})
	}
}

func TestHintsComeFromTheValues(t *testing.T) {
	expectErrors(t, []reading{
		{content: fixture(t, "cases/headerless_hint.csv"), want: "Options.User=1 Options.Item=3 Options.Time=2"},
		{content: fixture(t, "cases/zone_offset_hint.csv"), want: `Options.Time="utcTimestamp"`},
		{content: "2024-01-31,71,4,880\n2024-01-31,71,5,881\n", want: "Options.User=2 Options.Item=4 Options.Time=1"},
		{content: "71,880,2520377,1511544070\n71,881,2520771,1511561733\n", want: "Options.User=1 Options.Item=2 Options.Time=4"},
		{content: "B000000001,A1XJ0000000001,5.0,1511544070\n", want: "Options.User=2 Options.Item=1 Options.Time=4"},
		{content: `{"user":1,"item":2,"time_spent":5,"seen":"Jan 31, 2024"}`, want: `Options.Time="seen"`},
	})
	expectLogs(t, []reading{{content: "user,item,timezone,watch_time\nu,a,-300,12\n", want: "u: a@0"}})
}

func TestNotesBesideATable(t *testing.T) {
	expectLogs(t, []reading{{content: fixture(t, "cases/side_notes.csv"), want: "4: 210@1650000000 305@1650000400; 9: 210@1650003000"}})
	// A stray separator still shows, by the row's length.
	expectErrors(t, []reading{
		{content: "user,item,time,,\nu,a,5,,\nu,Mug, red,6,,\n", want: "line 3: 4 cells"},
		{content: "user,item,time,\nu,a,5\nu,Mug, red,6\n", want: "line 3: 4 cells"},
	})
}

func TestMissingUsersAndItems(t *testing.T) {
	const nulls = "user,item\nNULL,a\nNA,b\nu,c\n"
	expectLogs(t, []reading{
		{content: "user,item\n\\N,a\nu,\\N\nu,b\n", want: "u: b@0"},
		{nulls + "u,NA\n", dataset.Options{Missing: []string{"NULL", "NA"}}, "u: c@0"},
		{nulls, dataset.Options{Missing: []string{"none"}}, "NA: b@0; NULL: a@0; u: c@0"},
	})
	expectErrors(t, []reading{{content: nulls, want: "Options.Missing=NULL,NA skips those rows"}})
}

func TestUnmatchedIDsToDropAreNamed(t *testing.T) {
	expectInSummary(t, read(t, dataset.Options{DropItems: []string{"b", "0a"}}, clean), `Options.DropItems has 1 id that the log does not: "0a"`)
}
