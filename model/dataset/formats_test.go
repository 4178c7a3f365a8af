package dataset_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

func zstdOf(t testing.TB, text string) string {
	return string(testkit.Must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)))(t).EncodeAll([]byte(text), nil))
}

func parquetOf[Row any](t testing.TB, rows []Row, options ...parquet.WriterOption) string {
	var file bytes.Buffer
	testkit.Check(t, parquet.Write(&file, rows, options...))
	return file.String()
}

type flatRow struct {
	User *string `parquet:"user_id,optional,dict"`
	Item string  `parquet:"item_id"`
	Time int64   `parquet:"timestamp,timestamp(millisecond)"`
}

type nestedEvent struct {
	Item string `parquet:"item"`
	Time int32  `parquet:"time"`
}

type nestedRow struct {
	User    string        `parquet:"user"`
	History []nestedEvent `parquet:"history,list"`
}

type basketRow struct {
	User  string   `parquet:"user"`
	Items []string `parquet:"item_ids,list"`
	Time  float64  `parquet:"time"`
}

// timedForms are one log in every format.
func timedForms(t testing.TB) map[string]string {
	return map[string]string{
		"zstd":             zstdOf(t, clean),
		"spaces":           "Sales by user and item\n  user  item time\nu2 a   5\nu1 b 20 \nu1 a 10\n",
		"spaces and dates": "user time item\nu2 1970-01-01 00:00:05 a\nu1 1970-01-01 0:00:20 b\nu1 1970-01-01 00:00:10 a\n",
		"spaces, quoted":   "\"user\" \"item\"  \"time\"\n\"u2\" \"a\" 5\n\"u1\" \"b\" 20\n\"u1\" \"a\" 10\n",
		"RecBole":          "user_id:token\titem_id:token\trating:float\ttimestamp:float\nu2\ta\t3\t5.0\nu1\tb\t3\t20.0\nu1\ta\t1\t10.0\n",
		"RecBole's lists":  "user_id:token\titem_id_list:token_seq\ttimestamp_list:float_seq\nu2\ta\t5\nu1\ta b\t10 20\n",
		"Meta":             "index,user_id,sequence_item_ids,sequence_ratings,sequence_timestamps\n0,u2,a,3,5\n1,u1,\"a,b\",\"4,5\",\"10,20\"\n",
		"Python's lists":   "user_id,sequence_item_ids,sequence_timestamps\nu2,['a'],[5]\nu1,\"['a', 'b']\",\"[10, 20]\"\n",
		"JSON": `{"item":"c","time":1}

{"user":"u2","item":"a","time":5,"tags":[[1]]}
{"time":"1970-01-01T00:00:20Z","item":"b","user":"u1"}
{"user":null,"item":"c","time":1}
{"user":"u1","item":"\u0061","time":1e1}`,
		"nested JSON": `{"user":{"id":"u2","created_at":1},"item":{"id":"a"},"context":{"ts":5}}
{"user":{"id":"u1"},"item":{"id":"b"},"context":{"ts":20}}
{"user":{"id":"u1"},"item":{"id":"a"},"context":{"ts":10}}`,
		"requests": `{"user":"u1","history":[{"item":"a","time":10},{"item":"b","time":20}],"now":30}
{"user":"u3","history":[]}
{"user":"u2","history":[{"item":"a","time":5}]}`,
		"JSON baskets": zstdOf(t, `{"user":"u2","items":["a"],"time":5}`+"\n"+`{"user":"u1","items":["a"],"time":10}`+"\n"+`{"user":"u1","items":["b"],"time":20}`),
		"Parquet": parquetOf(t, []flatRow{{new("u2"), "a", 5000}, {nil, "c", 0}, {new("u1"), "b", 20000}, {new("u1"), "a", 10000}},
			parquet.MaxRowsPerRowGroup(3), parquet.Compression(&parquet.Snappy)),
		"Parquet baskets": parquetOf(t, []basketRow{{"u2", []string{"a"}, 5}, {"u1", []string{"a"}, 10}, {"u1", []string{"b"}, 20}}),
		"Parquet lists":   parquetOf(t, []nestedRow{{"u1", []nestedEvent{{"a", 10}, {"b", 20}}}, {"u3", nil}, {"u2", []nestedEvent{{"a", 5}}}}),
	}
}

func TestEveryFormatGivesTheSameLog(t *testing.T) {
	for name, content := range timedForms(t) {
		log, err := dataset.Read(t.Context(), write(t, content), dataset.Options{})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got, want := show(log), "u1: a@10 b@20; u2: a@5"; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

var untimedForms = []struct{ content, format string }{
	{"1 9\n1 3\n2 3\n1 7\n", ""},
	{"# user, then item\n1\t9\n1\t3\n2\t3\n1\t7\n", "table"},
	{"Clicks\n1,9\n1,3\n2,3\n1,7\n", ""},
	{"1 9 3 7\n2 3\n", ""},
	{"1: 9 3 7\r\n\r\n2: 3 \r\n", ""},
	{"user items\n1 9 3 7\n2 3\n", "sequences"},
	{"1,9,3,7\n2,3,,\n,,,\n", "sequences"},
	{"1\t9 3 7\n2\t3\n", "sequences"},
	{"1 9,3,7\n2 3\n", "sequences"},
	{"\"1\";\"9\";\"3\";\"7\"\n\"2\";\"3\"\n", "sequences"},
	{"user,items\n1,\"9,3,7\"\n2,3\n", "sequences"},
	{"user,items\n1,9 3 7\n2,3\n", ""},
	{`{"user":1,"history":[9,"3",7]}` + "\n" + `{"user":2,"history":[3]}`, "jsonl"},
}

func TestLogsWithoutTimesKeepTheirOrder(t *testing.T) {
	for _, c := range untimedForms {
		log, err := dataset.Read(t.Context(), write(t, c.content), dataset.Options{Format: c.format})
		if err != nil {
			t.Errorf("%q: %v", c.content, err)
		} else if got, want := show(log), "1: 9@0 3@0 7@0; 2: 3@0"; got != want || log.Timed {
			t.Errorf("%q: got %q, want %q", c.content, got, want)
		}
	}
}

func TestAFirstEventIsNotTakenForAHeader(t *testing.T) {
	positions := dataset.Options{User: "1", Item: "2"}
	for content, options := range map[string]dataset.Options{
		"ann 1\nvisitor 2\n":              {Format: "sequences"},
		"u1 i1\nu2 i2\n":                  {},
		"ann,mug\nann,cup\n":              positions,
		"A2SUAM1J3,B00005N\nAXQ,B7XW\n":   positions,
		"ann,mug\nbob,cup\n":              {Header: "no"},
		"0,1\nann,mug\nbob,cup\n":         {User: "1", Item: "2", Header: "yes"},
		"wer,was\nann,mug1\nbob,cup2\n\n": positions,
	} {
		if log := read(t, options, content); log.Events() != 2 {
			t.Errorf("%q: got %s", content, show(log))
		}
	}
}

func TestWhatIsAmbiguousNamesItsOption(t *testing.T) {
	expectErrors(t, []reading{
		{content: "Logs of the shop\nOne file a day, since 2020\nAsk Ann\n", want: "give Options.Format=sequences"},
		{content: "1 2 3\n4 5 6\n", want: "Options.Format=sequences if"},
		{content: "1\t2\t881250949\t5\n", want: "Options.User=1 Options.Item=2 Options.Time=3"},
		{content: "1 2 2024-01-31\n1 3 2024-01-31 x\n", want: "Options.Time=3"},
		{content: "1\t2 3\n4\t5 6\n", want: "Options.Format=table or Options.Format=sequences"},
		{content: "ann,mug\nbob,cup\n", want: "Options.Header=no"},
		{"ann,mug\nbob,cup\n", dataset.Options{User: "1", Item: "2"}, "Options.Header=yes or Options.Header=no"},
		{content: "session_id:token\titem_id_list:token_seq\titem_id:token\n1\t2 3\t4\n", want: "choose with Options.Item"},
		{content: "user,item,date,time\nu,a,2024-01-31,13:05\n", want: "Options.Time=3+4"},
		{content: "user;item;Datum\nu;a;31.01.2024\n", want: `line 1: column "Datum" may be the time`},
		{content: "user,item,bought\nu,a,1706706300\n", want: `Options.Time="bought"`},
		{content: "u1\x01a\x012024-01-31 13:05:00\n", want: "Options.Time=3"},
		{content: "user,item,time\nu,a,3/4/24\n", want: "Options.DateOrder"},
		{content: `{"user":{"id":1,"created_at":5},"item":2}`, want: "Options.Time=none"},
		{"user;item;n\nu;a;1,250\n", dataset.Options{Where: []string{"n>2"}}, "thousands or decimals"},
		{content: "user_id,sequence_item_ids,sequence_timestamps\nu,\"a,b\",5\n", want: `line 2: column "sequence_timestamps" has 1 value for 2 items`},
		{content: `{"user":1,"item":2}` + "\n" + `{"user":1,"it`, want: "line 2: "},
		{content: "// export\n" + `{"user":1,"item":2}`, want: `line 1: "// export" is not one whole JSON object`},
		{content: `{"user":1,"item":2,"item":3}`, want: "twice"},
		{content: "{\n \"user\": 1\n}", want: "one whole object on each line"},
		{"1 2 3\n", dataset.Options{Format: "sequences", Action: "3"}, "no column for"},
		{clean, dataset.Options{Format: "parquet"}, "not a Parquet file"},
		{clean, dataset.Options{Format: "csv"}, "table, sequences, jsonl or parquet"},
		{content: timedForms(t)["Parquet"][:100], want: "damaged or cut short"},
		{content: gzipped(t, timedForms(t)["Parquet"]), want: "unpack it first"},
		{content: zstdOf(t, clean)[:20], want: "cut short"},
	})
}

func TestIDsThatLookLikeTimesRaiseNoQuestion(t *testing.T) {
	if log := read(t, dataset.Options{}, "user,item\n1706706300,1706706301\n"); log.Timed {
		t.Error("an id was taken for the time")
	}
}

func TestOnlySomeNamesMakeAList(t *testing.T) {
	for name, items := range map[string]int{"playlist": 1, "Sequencer": 1, "song_list": 2, "SongList": 2, "song:token_seq": 2} {
		if log := read(t, dataset.Options{Item: name}, "user,"+name+"\nu,Road trip\n"); len(log.Items) != items {
			t.Errorf("%s: got %q", name, log.Items)
		}
	}
}

func TestADateAndATimeOfDay(t *testing.T) {
	log := read(t, dataset.Options{Time: "date+time"}, "user,item,date,time\nu,b,1970-01-02,00:02\nu,a,1970-01-02,00:01\n")
	if got := show(log); got != "u: a@86460 b@86520" {
		t.Errorf("got %q", got)
	}
}

func TestParquetTypes(t *testing.T) {
	type typedRow struct {
		Float    float64  `parquet:"float"`
		Unsigned uint64   `parquet:"unsigned"`
		UUID     [16]byte `parquet:"uuid,uuid"`
		Price    int64    `parquet:"price,decimal(2:10)"`
		Day      int32    `parquet:"day,date"`
		Wall     int64    `parquet:"wall,timestamp(microsecond:local)"`
	}
	content := parquetOf(t, []typedRow{{13853, math.MaxUint64, [16]byte{0: 0xab, 15: 1}, -250, 2, 7200e6}, {Float: math.NaN()}})
	for want, options := range map[string]dataset.Options{
		"13853: 18446744073709551615@172800":               {User: "float", Item: "unsigned", Time: "day"},
		"13853: ab000000-0000-0000-0000-000000000001@3600": {User: "float", Item: "uuid", Time: "wall", Timezone: "Europe/Berlin"},
		"13853: -2.50@0": {User: "float", Item: "price", Time: "none", Where: []string{"price<0", "day=1970-01-03"}},
	} {
		if got := show(read(t, options, content)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLabelsFromACatalogue(t *testing.T) {
	for content, column := range map[string]string{
		"a::Mug, red::Kitchen\nb::Cup::Kitchen\nc::Pan::Kitchen\n": "",
		"Range\ngenre,title,item_id\nx,\"Mug, red\",a\nx,Cup,b\n":  "",
		"id;kurz;name\na;Mug, red;x\nb;Cup;x\n":                    "kurz",
	} {
		log := read(t, dataset.Options{Labels: write(t, content)[0], Label: column}, clean)
		if !slices.Equal(log.Labels, []string{"Mug, red", "Cup"}) || log.Options.Label != "" {
			t.Errorf("%q: got %q", content, log.Labels)
		}
	}
	for content, want := range map[string]string{"item,name\nz,Mug\n": "none of the log's items", "item,kurz\na,Mug\n": "name it with Options.Label", "": "empty"} {
		if _, err := dataset.Read(t.Context(), write(t, clean), dataset.Options{Labels: write(t, content)[0]}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
