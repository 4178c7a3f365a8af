package dataset_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

func write(t testing.TB, contents ...string) []string {
	t.Helper()
	folder := t.TempDir()
	var paths []string
	for i, content := range contents {
		paths = append(paths, filepath.Join(folder, fmt.Sprintf("log%d.csv", i+1)))
		if err := os.WriteFile(paths[i], []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func read(t *testing.T, options dataset.Options, contents ...string) *dataset.Log {
	t.Helper()
	log, err := dataset.Read(t.Context(), write(t, contents...), options)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

// show writes histories as "u1: a@10 b@20; u2: a@5".
func show(log *dataset.Log) string {
	var users []string
	for user, id := range log.Users {
		users = append(users, id+": "+showHistory(log, log.History(user)))
	}
	return strings.Join(users, "; ")
}

func showHistory(log *dataset.Log, history dataset.History) string {
	var events []string
	for i, item := range history.Items {
		events = append(events, fmt.Sprintf("%s@%d", log.Items[item], history.Times[i]))
	}
	return strings.Join(events, " ")
}

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := writer.Write([]byte(text)); err != nil || writer.Close() != nil {
		t.Fatal("gzip failed")
	}
	return packed.String()
}

const clean = "user,item,time\nu2,a,5\nu1,b,20\nu1,a,10\n"

func TestHowAFileWasSavedChangesNothing(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"clean":               clean,
		"byte-order mark":     "\ufeff" + clean,
		"UTF-16":              utf16,
		"gzip":                gzipped(t, clean),
		"CRLF":                strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"no last newline":     strings.TrimSpace(clean),
		"semicolons":          strings.ReplaceAll(clean, ",", ";"),
		"tabs":                strings.ReplaceAll(clean, ",", "\t"),
		"pipes":               strings.ReplaceAll(clean, ",", "|"),
		"spaces":              strings.ReplaceAll(clean, ",", " ,\u00a0"),
		"trailing separators": strings.ReplaceAll(clean, "\n", ",,\n"),
		"empty rows":          strings.ReplaceAll(clean, "\n", "\n\n,,\n \n"),
		"title":               "Orders, by user\nsep=,\n\n" + clean,
		"header case":         "User ID,PRODUCT_ID,TimeStamp\nu2,a,5\nu1,b,20\nu1,a,10\n",
		"quotes":              "\"user\",\"item\",\"time\",note\n\"u2\", \"a\" ,5,\"x,\"\"y\"\"\nz\"\nu1,b,20,\"Best\" mug\nu1,a,10,7\" tile\n",
		"joined files":        "user,item,time\nu2,a,5\n\ufeffuser,item,time\nu1,b,20\nu1,a,10\n",
		"index column":        ",user,item,time\n0,u2,a,5\n1,u1,b,20\n2,u1,a,10\n",
		"sqlcmd":              "user,item,time\n----,----,----\nu2,a,5\nu1,b,20\nu1,a,10\n",
		"Markdown":            "| user | item | time |\n|:---|:--:|---:|\n| u2 | a | 5 |\n| u1 | b | 20 |\n| u1 | a | 10 |\n",
		"Hive":                strings.ReplaceAll(clean, ",", "\x01"),
		"double colons":       "u2::a::3::5\nu1::b::4::20\nu1::a::1::10\n",
		"titled double colon": "Ratings\n\nu2::a::3::5\nu1::b::4::20\nu1::a::1::10\n",
	} {
		log := read(t, dataset.Options{}, content)
		if got, want := show(log), "u1: a@10 b@20; u2: a@5"; got != want || log.Summary.SkippedRows != 0 {
			t.Errorf("%s: got %q with %d rows skipped, want %q", name, got, log.Summary.SkippedRows, want)
		}
	}
}

func TestOrder(t *testing.T) {
	const header = "user,item,time\n"
	for name, c := range map[string]struct{ content, want string }{
		"one second apart": {header + "u,B,978300761\nu,A,978300760\n", "u: A@978300760 B@978300761"},
		"ties":             {header + "u,1,9\nu,9,5\nu,3,5\nu,7,5\n", "u: 9@5 3@5 7@5 1@9"},
		"within a second":  {header + "u,B,1700000000900\nu,A,1700000000100\n", "u: A@1700000000 B@1700000000"},
		"no times":         {"user,item\nu,9\nu,3\nu,7\n", "u: 9@0 3@0 7@0"},
	} {
		if got := show(read(t, dataset.Options{}, c.content)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheOrderOfFilesDoesNotMatter(t *testing.T) {
	paths := write(t, "user,item,time\nv,z,100\nu,y,200\n", "", "item;ts;user\nx;200;u\nw;300;t\n", "user,item\n")
	forwards, err := dataset.Read(t.Context(), paths, dataset.Options{})
	if err != nil {
		t.Fatal(err)
	}
	slices.Reverse(paths)
	backwards, err := dataset.Read(t.Context(), paths, dataset.Options{})
	if err != nil {
		t.Fatal(err)
	}
	const want = "t: w@300; u: y@200 x@200; v: z@100"
	if show(forwards) != want || show(backwards) != want || !slices.Equal(forwards.Items, backwards.Items) {
		t.Errorf("got %q and %q, want %q", show(forwards), show(backwards), want)
	}
}

func TestIDsStayText(t *testing.T) {
	log := read(t, dataset.Options{}, "user,item\nu,0108775\nu,108775\nu,NA\nu,9007199254740993\n")
	if want := []string{"0108775", "108775", "9007199254740993", "NA"}; !slices.Equal(log.Items, want) {
		t.Errorf("got %q, want %q", log.Items, want)
	}
}

func TestColumnsByNameOrPosition(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		options dataset.Options
	}{
		"names":               {"wann,was,wer\n7,a,u\n", dataset.Options{User: "WER", Item: "was", Time: "Wann"}},
		"positions":           {"wann,was,wer\n7,a,u\n", dataset.Options{User: "3", Item: "2", Time: "1"}},
		"no header":           {"7,a,u\n", dataset.Options{User: "3", Item: "2", Time: "1"}},
		"an id beats a name":  {"product,user,product_id,time\nMug,u,a,7\n", dataset.Options{}},
		"three double colons": {"u::a::7\n", dataset.Options{Time: "3"}},
	} {
		if got := show(read(t, c.options, c.content)); got != "u: a@7" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestFiltersLabelsAndSummary(t *testing.T) {
	options := dataset.Options{Label: "name", MinEvents: 2}
	log := read(t, options, "user,item,name,time\nu,a,New,1700000060\nu,a,Old,1700000000\nu,b,,1700000060\nv,c,Gone,1700000000\n,a,,\nw,,,\n")
	if !slices.Equal(log.Items, []string{"a", "b"}) || !slices.Equal(log.Labels, []string{"New", ""}) {
		t.Errorf("items %q, labels %q", log.Items, log.Labels)
	}
	const want = `read 3 events of 1 user on 2 items, 2023-11-14 22:13:20 to 2023-11-14 22:14:20 UTC
columns: user "user", item "item", label "name", time "time"
skipped 2 rows without a user or an item
Options.MinEvents dropped 1 user with 1 event`
	if got := log.Summary.String(); got != want {
		t.Errorf("summary:\n%s\nwant:\n%s", got, want)
	}
	if got := log.RepeatShare(); got != 1.0/3 {
		t.Errorf("repeat share %v", got)
	}
	stored, err := json.Marshal(log.Options)
	if err != nil || string(stored) != `{"label":"name","min_events":2}` {
		t.Errorf("options are stored as %s, %v", stored, err)
	}
}

func TestSignsOfDamageAreNoted(t *testing.T) {
	notes := strings.Join(read(t, dataset.Options{}, "user,item,time\nNULL,9.0072E+15,45321.5\n12,a,1\n12.0,a,2\n").Summary.Notes, "\n")
	for _, want := range []string{"1970", "9.0072E+15", "NULL", "12.0"} {
		if !strings.Contains(notes, want) {
			t.Errorf("no note on %s in %q", want, notes)
		}
	}
	if notes := read(t, dataset.Options{}, "user,item,time\nu,a,1706706300\nu,b,17067").Summary.Notes; len(notes) != 1 || !strings.Contains(notes[0], "cut short") {
		t.Errorf("notes on a cut row: %q", notes)
	}
	type floatRow struct {
		User, Item string
		Time       float32
	}
	const start = "user,item,time\nu,NA,2024-01-31\n"
	for content, want := range map[string]string{
		start + "u,b,1900-01-01":                         "before 1970",
		start + "u,b,4024-01-31":                         "in the future",
		start + `u,NULL,2024-01-31`:                      "an item's id",
		start + `u,="01",2024-01-31`:                     "formula",
		parquetOf(t, []floatRow{{"u", "a", 1706706300}}): "32-bit floats",
	} {
		if notes := read(t, dataset.Options{}, content).Summary.Notes; len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("got %q, want one note with %q", notes, want)
		}
	}
}

func TestBadLogsNameTheCause(t *testing.T) {
	packed := gzipped(t, clean+strings.Repeat("u3,c,1234567\n", 1000))
	expectErrors(t, []reading{
		{content: "", want: "log1.csv: no events"},
		{content: "user,item\n,a\n", want: "no events; skipped 1 row without a user or an item"},
		{content: "who,item\nu,a\n", want: `line 1: no user column was recognised among "who", "item"; name it with Options.User`},
		{content: "user,sku,item_id\nu,a,b\n", want: `column 2, "sku", or column 3, "item_id"; choose with Options.Item`},
		{content: "user,item,date,time\nu,a,2024-01-31,13:05\n", want: "choose with Options.Time"},
		{content: "user,item,bought_at\nu,a,5\n", want: `Options.Time="bought_at", or give Options.Time=none`},
		{content: "1,2,3\n", want: "Options.User=1 Options.Item=2 Options.Time=none"},
		{content: "1::Toy Story::Comedy\n", want: "no header"},
		{content: "ua5\n", want: "no comma"},
		{content: `[{"user":"u","item":"a"}]`, want: "one whole object on each line"},
		{content: "PK\x03\x04....", want: "spreadsheet"},
		{content: "u\x00s\x00e\x00r\x00", want: "not text"},
		{content: packed[:len(packed)-9], want: "cut short"},
		{content: clean + "u,a,yesterday\n", want: `log1.csv: line 5: column "time": "yesterday" is neither`},
		{content: clean + "u,a,\n", want: `line 5: column "time": the time is empty`},
		{content: clean + "u,Mug, red,5\n", want: "line 5: 4 cells in a table of 3 columns"},
		{content: clean + "u,\"a,5\nu,b,6\n", want: "line 5: a quote is opened and not closed"},
		{content: clean + "u,\"a,5\nu,b\",6\n", options: dataset.Options{Quote: "csv"}, want: "line 5: the item \"a,5\\nu,b\" holds a line break"},
		{content: clean + "u,caf\xe9,5\n", want: "line 5: the item \"caf\\xe9\" is not UTF-8"},
		{content: clean + "u," + strings.Repeat("x", 1025) + ",5\n", want: "the limit is 1024"},
		{content: clean + strings.Repeat("x", 16<<20+1), want: "line 5 is longer than the limit"},
		{clean, dataset.Options{Item: "sku"}, `Options.Item "sku": no such column among "user", "item", "time"`},
		{clean, dataset.Options{Item: "4"}, "the columns are 1 to 3"},
		{clean, dataset.Options{Item: "1"}, "both the user and the item"},
		{clean, dataset.Options{MinEvents: 3}, "the longest history has 2 events"},
		{clean, dataset.Options{Timezone: "Mars"}, "Options.Timezone"},
	})
}

func TestBadSetsOfFiles(t *testing.T) {
	paths := write(t, clean, "user,item\nu,a\n")
	for want, named := range map[string][]string{
		"log2.csv has none": paths,
		"named twice":       {paths[0], paths[0]},
		"has no files":      {t.TempDir()},
		"missing.csv":       {paths[0], "missing.csv"},
	} {
		if _, err := dataset.Read(t.Context(), named, dataset.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := dataset.Read(ctx, paths[:1], dataset.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
}

func randomText(random *rand.Rand, pieces []string, most int) string {
	var text strings.Builder
	for range random.IntN(most + 1) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestWhatACSVWriterWritesIsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{`"`, ",", ";", "\t", "::", " ", "é", "0"}
	for range 200 {
		var content bytes.Buffer
		writer := csv.NewWriter(&content)
		writer.Comma = []rune(",;\t|")[random.IntN(4)]
		writer.UseCRLF = random.IntN(2) == 0
		rows := [][]string{{"user", "item", "name"}}
		var events []dataset.Event
		for range 1 + random.IntN(100) {
			event := dataset.Event{
				User:  "u" + randomText(random, pieces, 1) + "u",
				Item:  `"` + randomText(random, pieces, 3) + "i",
				Label: "l" + randomText(random, append(pieces, "\n"), 4) + `"`,
			}
			events, rows = append(events, event), append(rows, []string{event.User, event.Item, event.Label})
		}
		if err := writer.WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		want, err := dataset.FromEvents(events, dataset.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if got := read(t, dataset.Options{Label: "name"}, content.String()); show(got) != show(want) || !reflect.DeepEqual(got.Labels, want.Labels) {
			t.Fatalf("misread:\n%s", content.String())
		}
	}
}

func TestRandomBytesGiveALogOrAnErrorThatNamesTheFile(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pieces := []string{"user,item,time\n", "user", "item", `"`, ",", ",", "::", ";", "\n", "\n", "\r", " ", "1", "13/", "2024", "\xff", "\ufeff"}
	for range 1000 {
		options := []dataset.Options{{}, {User: "1", Item: "2", Time: "3"}}[random.IntN(2)]
		content := randomText(random, pieces, 16)
		log, err := dataset.Read(t.Context(), write(t, content), options)
		if err == nil && log.Events() == 0 || err != nil && !strings.Contains(err.Error(), "log1.csv") {
			t.Fatalf("%q: %v", content, err)
		}
	}
}

// reading is a file, how it is read, and what that gives.
type reading struct {
	content string
	options dataset.Options
	want    string
}

// expectLogs wants each file's histories, as show writes them.
func expectLogs(t *testing.T, readings []reading) {
	t.Helper()
	for _, r := range readings {
		if log, err := dataset.Read(t.Context(), write(t, r.content), r.options); err != nil {
			t.Errorf("%.200q: %v", r.content, err)
		} else if got := show(log); got != r.want {
			t.Errorf("%.200q:\n got %s\nwant %s", r.content, got, r.want)
		}
	}
}

// expectErrors wants each file to be refused with those words.
func expectErrors(t *testing.T, readings []reading) {
	t.Helper()
	for _, r := range readings {
		if _, err := dataset.Read(t.Context(), write(t, r.content), r.options); err == nil || !strings.Contains(err.Error(), r.want) {
			t.Errorf("%.200q:\n got %v\nwant %s", r.content, err, r.want)
		}
	}
}

func fixture(t *testing.T, name string) string {
	return string(testkit.Must(os.ReadFile(filepath.Join("testdata", name)))(t))
}

func expectInSummary(t *testing.T, log *dataset.Log, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(log.Summary.String(), phrase) {
			t.Errorf("no %q in:\n%s", phrase, log.Summary)
		}
	}
}
