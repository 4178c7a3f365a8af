package dataset_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

// outcome is all that a caller can see of a read.
func outcome(log *dataset.Log, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	var text strings.Builder
	summary := log.Summary
	summary.Spilled = false
	fmt.Fprintf(&text, "%#v\n%q\n%q\n%q\n%q\n%s %s\n", summary, log.Items, log.Labels, log.Actions, log.Columns, log.Options.DateOrder, log.Options.Action)
	for user, id := range log.Users {
		fmt.Fprintf(&text, "%q %v\n", id, log.History(user))
	}
	return text.String()
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// messyLog has what makes a row depend on earlier ones: quotes over several lines, dates that settle others, and lists.
func messyLog(random *rand.Rand, form, clock int) string {
	var text strings.Builder
	end, faults := pick(random, "\n", "\n", "\r\n", "\r"), pick(random, 0, 0, 1, 4)
	text.WriteString([]string{"user,item,time,action,note" + end, "Sales" + end + end + "user,item,time,kind,note" + end, "", "user,item_list,time,action,note" + end, ""}[form])
	for row := range random.IntN(60) {
		user, item := fmt.Sprint(pick(random, "u", "u", "a long customer id "), random.IntN(9)), fmt.Sprint("i", random.IntN(12))
		day, month := 1+random.IntN(pick(random, 12, 12, 12, 12, 12, 12, 28)), 1+random.IntN(12)
		when := []string{
			fmt.Sprint(1700000000 + random.IntN(50)), fmt.Sprintf("%d/%d/2023 10:%02d", day, month, row), fmt.Sprintf("%d/%d/2023", month, day),
			fmt.Sprintf("2023%02d%02d", month, day), fmt.Sprint(45000 + random.IntN(9)), fmt.Sprintf("2023-05-%02dT01:02:%02d.5Z", day, row),
		}[clock]
		note := pick(random, "", "mug", `"red, large"`, "\"two\nlines\"", "\"a\n\nb \"\"c\"\"\n\"", `5" nail`, `"Best dad" mug`, "\",\nx,y,z\n,\"")
		if random.IntN(100) < faults {
			note = pick(random, `"open`, "\"x\nu1,i1,"+when+",view,y\"", `"C:\"`, "\"C:\\\"\nrest\"", "a,b,c", "\xff")
		}
		if random.IntN(100) < faults {
			when = pick(random, "", "soon", "13/13/2023", "1/30/2023", "30/1/2023", "20230101", "1700000000", "4102444800")
		}
		if random.IntN(12) == 0 {
			user = pick(random, "", `\N`, "NULL")
		}
		switch action := pick(random, "view", "view", "buy"); form {
		case 2:
			fmt.Fprintf(&text, `{"user":%q,"item":%q,"time":%q,"action":%q,"note":%q}`, user, item, when, action, strings.ToValidUTF8(note, ""))
		case 3:
			fmt.Fprintf(&text, `%s,"[%d, %d]",%s,%s,%s`, user, random.IntN(2), random.IntN(1+3*faults), when, action, note)
		case 4:
			fmt.Fprintf(&text, "%d %s%s", random.IntN(30), item, strings.Repeat(" 7", random.IntN(6)))
		default:
			fmt.Fprintf(&text, "%s,%s,%s,%s,%s", user, item, when, action, note)
		}
		text.WriteString(pick(random, end, end, end, end, end, end+end))
	}
	return text.String()
}

var messyOptions = []dataset.Options{
	{}, {}, {Action: dataset.AutoAction, Label: "note"}, {Quote: "csv", Columns: []string{"note"}, MinEvents: 3}, {Quote: "backslash", TimeUnit: "days"},
	{DropItems: []string{"i3", "y"}, Missing: []string{"NULL"}}, {Where: []string{"time>2023-03-01"}}, {DateOrder: "mdy", Until: "2023-11-30"},
}

func TestTinyRangesOnManyCoresInLittleMemoryGiveWhatOneCoreGives(t *testing.T) {
	random, folder, logs, refusals := rand.New(rand.NewPCG(3, 4)), t.TempDir(), 0, 0
	for range 300 {
		var paths, contents []string
		form, clock, options := random.IntN(5), random.IntN(6), pick(random, messyOptions...)
		for file := range pick(random, 1, 1, 2, 5) {
			if form < 3 {
				form = random.IntN(3)
			}
			paths, contents = append(paths, filepath.Join(folder, fmt.Sprint(file))), append(contents, messyLog(random, form, clock))
			testkit.Check(t, os.WriteFile(paths[file], []byte(contents[file]), 0o600))
		}
		want, size := outcome(dataset.ReadOn(t.Context(), paths, options, 1, 1<<14)), 1+random.IntN(pick(random, 8, 200))
		options.Memory = pick[int64](random, 0, 1, 500)
		log, err := dataset.ReadOn(t.Context(), paths, options, 2+random.IntN(6), size)
		got := outcome(log, err)
		if log.Close(); got != want {
			t.Fatalf("%q with %+v in ranges of %d bytes:\ngot  %s\nwant %s", contents, options, size, got, want)
		}
		if strings.HasPrefix(want, "error") {
			refusals++
		} else {
			logs++
		}
	}
	if min(logs, refusals) < 60 {
		t.Errorf("%d logs and %d errors are too few of one kind", logs, refusals)
	}
}

// Lines that end with a lone CR are read one at a time.
func TestBatchesOfRowsGiveWhatSingleRowsGive(t *testing.T) {
	random, path := rand.New(rand.NewPCG(9, 10)), filepath.Join(t.TempDir(), "log")
	odd := []string{
		"", ",,,", " , ,\t, ", "user,item,time,kind", " USER , Item ,time,kind", "----,:--,--,--", "u1,-3,5,view", "u1,item,5,view", "u1,i1,5", "u1,i1,5,view,", "u1,,5,view",
		`\N,i1,5,view`, `u1,"i,2",5,view`, "u1,\"i3\",5,\"a\"", " u1 ,\u00a0i1, 7 ,view ", "u1,é,5,", "a long customer id,i1,5,buy", "u1,i1,4102444800,view",
	}
	faults := []string{"u1,i1,soon,view", "u1,i1,5,view,more", "u\xff,i1,5,view", "u1,[1 2],5,view"}
	for range 60 {
		lines, every := []string{"user,item,time,kind"}, pick(random, 10, 150)
		for row := range 100 + random.IntN(500) {
			if lines = append(lines, fmt.Sprintf("u%d,i%d,%d,view", random.IntN(30), random.IntN(30), row)); row > 70 && random.IntN(every) == 0 {
				lines = append(lines, pick(random, odd...))
			} else if row > 70 && random.IntN(1000) == 0 {
				lines = append(lines, pick(random, faults...))
			}
		}
		options, separator := pick(random, dataset.Options{}, dataset.Options{Action: "kind"}, dataset.Options{Where: []string{"kind=view"}, Label: "kind"}), pick(random, ",", ";")
		read := func(end string) string {
			testkit.Check(t, os.WriteFile(path, []byte(strings.ReplaceAll(strings.Join(lines, end), ",", separator)), 0o600))
			return outcome(dataset.ReadOn(t.Context(), []string{path}, options, 2, pick(random, 0, 3000)))
		}
		if want, got := read("\r"), read(pick(random, "\n", "\r\n")); got != want {
			t.Fatalf("%q with %+v:\ngot  %s\nwant %s", lines, options, got, want)
		}
	}
}

type codedRow struct {
	User   *string `parquet:"user,optional,dict"`
	Item   int64   `parquet:"item,dict"`
	Action string  `parquet:"action,dict"`
	Note   *string `parquet:"note,optional"`
	Stamp  int64   `parquet:"stamp,timestamp(millisecond)"`
	Unix   int64   `parquet:"unix,dict"`
}

func TestRowGroupsAndPagesGiveWhatATableGives(t *testing.T) {
	random, path := rand.New(rand.NewPCG(5, 6)), filepath.Join(t.TempDir(), "log")
	for range 30 {
		var table, file bytes.Buffer
		table.WriteString("user,item,action,note,stamp,unix\n")
		rows := parquet.NewGenericWriter[codedRow](&file, parquet.MaxRowsPerRowGroup(pick[int64](random, 7, 100, 2000)),
			parquet.PageBufferSize(pick(random, 64, 1<<16)), parquet.DictionaryMaxBytes(pick[int64](random, 40, 1<<20)), parquet.DataPageVersion(1+random.IntN(2)))
		for range 1 + random.IntN(1200) {
			user, note := fmt.Sprint(pick(random, "u", " u", "a long customer id "), random.IntN(200)), fmt.Sprint("note ", random.IntN(5))
			row := codedRow{&user, random.Int64N(50), pick(random, "view", "buy"), &note, 1.7e12 + random.Int64N(9000), pick[int64](random, 1.7e9, 1.7e12) + random.Int64N(9)}
			switch random.IntN(100) {
			case 0, 1, 2:
				row.User, user = nil, ""
			case 3, 4, 5:
				row.Note, note = nil, ""
			case 6:
				row.Stamp, row.Unix = random.Int64N(1e11), random.Int64N(1e5)-9
			}
			testkit.Must(rows.Write([]codedRow{row}))(t)
			fmt.Fprintf(&table, "%s,%d,%s,%s,%s,%d\n", user, row.Item, row.Action, note, time.UnixMilli(row.Stamp).UTC().Format(time.RFC3339Nano), row.Unix)
		}
		testkit.Check(t, rows.Close())
		options := dataset.Options{Time: pick(random, "stamp", "unix"), Action: "action", Label: "note", Where: pick(random, nil, []string{"item!=3"}, []string{"unix>5"})}
		read := func(content []byte, cores int) string {
			testkit.Check(t, os.WriteFile(path, content, 0o600))
			return outcome(testkit.Must(dataset.ReadOn(t.Context(), []string{path}, options, cores, 0))(t), nil)
		}
		if got, want := read(file.Bytes(), 4), read(table.Bytes(), 1); got != want {
			t.Fatalf("with %+v:\ngot  %s\nwant %s", options, got, want)
		}
	}
}

func TestAFaultInALaterRowGroupNamesItsRow(t *testing.T) {
	var file bytes.Buffer
	rows := parquet.NewGenericWriter[codedRow](&file, parquet.MaxRowsPerRowGroup(600))
	for i := 1; i <= 3000; i++ {
		user := "u"
		if i == 1750 || i == 1801 {
			user = "\xff"
		}
		testkit.Must(rows.Write([]codedRow{{User: &user}}))(t)
	}
	testkit.Check(t, rows.Close())
	if got := outcome(dataset.ReadOn(t.Context(), write(t, file.String()), dataset.Options{Time: "none"}, 5, 0)); !strings.Contains(got, `row 1750: the user "\xff" is not UTF-8`) {
		t.Error(got)
	}
}

// lossyFile fails to read the middle of its bytes, and says so again when it is closed, as an object does.
type lossyFile struct {
	fs.File
	content []byte
}

var errLost = errors.New("the connection was lost")

func (f lossyFile) Close() error { return errLost }

func (f lossyFile) ReadAt(to []byte, at int64) (int, error) {
	if third := int64(len(f.content) / 3); third < at && at < 2*third {
		return 0, errLost
	}
	return bytes.NewReader(f.content).ReadAt(to, at)
}

type lossyFiles struct{ fstest.MapFS }

func (l lossyFiles) Open(name string) (fs.File, error) {
	file, err := l.MapFS.Open(name)
	return lossyFile{file, l.MapFS[name].Data}, err
}

func TestAFailedReadOfARowGroupIsNotCalledDamage(t *testing.T) {
	rows := make([]codedRow, 3000)
	for i := range rows {
		rows[i].User = new(fmt.Sprint(i))
	}
	files := lossyFiles{fstest.MapFS{"log": {Data: []byte(parquetOf(t, rows, parquet.MaxRowsPerRowGroup(300)))}}}
	_, err := dataset.ReadOn(t.Context(), []string{"x://log"}, dataset.Options{Time: "none", Mounts: map[string]fs.FS{"x://": files}}, 4, 0)
	if err == nil || err.Error() != "x://log: "+errLost.Error() {
		t.Error(err)
	}
}

func TestManyUsersOfEveryLengthAreKeptApartAndSorted(t *testing.T) {
	random, items := rand.New(rand.NewPCG(7, 8)), map[string][]int32{}
	var text strings.Builder
	text.WriteString("user,item\n")
	for range 80_000 {
		user := make([]byte, 1+random.IntN(20))
		for i := range user {
			user[i] = pick[byte](random, 'a', 'b', '~')
		}
		item := random.Int32N(10)
		items[string(user)] = append(items[string(user)], item)
		fmt.Fprintf(&text, "%s,%d\n", user, item)
	}
	log := testkit.Must(dataset.ReadOn(t.Context(), write(t, text.String()), dataset.Options{}, 5, 1<<15))(t)
	got := map[string][]int32{}
	for user, id := range log.Users {
		got[id] = log.History(user).Items
	}
	if !slices.IsSorted(log.Users) || len(log.Users) != len(items) || !reflect.DeepEqual(got, items) {
		t.Errorf("%d users for %d, or other histories", len(log.Users), len(items))
	}
}
