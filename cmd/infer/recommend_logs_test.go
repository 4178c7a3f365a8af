package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// sameAsThePipe checks recommend --logs against histories | recommend, and returns their output.
func sameAsThePipe(t *testing.T, readAs, log string, reading []string, flags ...string) string {
	t.Helper()
	flags = append([]string{"recommend", "--device", "cpu"}, flags...)
	requests := call(t, exitSuccess, "", append([]string{"histories", "--model", readAs, log}, reading...)...).out
	want, got := call(t, exitSuccess, requests, flags...).out, call(t, exitSuccess, "", slices.Concat(flags, reading, []string{"--logs", log})...).out
	if got != want || got == "" {
		t.Errorf("%q %q:\n got %.600s\nwant %.600s", flags, reading, got, want)
	}
	return got
}

func TestLogsGiveTheAnswersOfThePipe(t *testing.T) {
	var rows strings.Builder
	rows.WriteString("user,item,time,event_type\n")
	for event := range 1200 {
		fmt.Fprintf(&rows, "u%d,i%d,%d,%s\n", event%150, event*event%101%20, 1e9+1000*int64(event), [...]string{"view", "cart", "view", "purchase"}[event%7%4])
	}
	log, path := writeFile(t, "log.csv", rows.String()), filepath.Join(t.TempDir(), "m")
	call(t, exitSuccess, "", "train", "--device", "cpu", "--dim", "8", "--blocks", "1", "--epochs", "1", "--max-len", "8", "--out", path, log,
		"--catalogue", writeFile(t, "items.csv", "item,price\ni1,5\ni4,7\ni5,9\ni9,30\n"))
	all := sameAsThePipe(t, path, log, nil, "--model", path)
	if sameAsThePipe(t, path, log, []string{"--action", "none"}, "--model", path) == all {
		t.Error("the actions have no effect")
	}
	sameAsThePipe(t, path, log, []string{"--time", "none"}, "--model", path, "--allow", writeFile(t, "allow", "i1\ni4\n"))
	sameAsThePipe(t, path, log, []string{"--now", "1000100000"}, "--model", path, "--output", "csv")
	// So large a top makes a batch of each few users.
	sameAsThePipe(t, path, log, []string{"--newest", "3"}, "--model", path, "--output", "csv", "--top", "30000", "--where-item", "price < 20", "--seen", "keep")
}

func TestTextStaysTextInParquet(t *testing.T) {
	users := []string{"007", "1e3", "=1+1", "a,\"b\"\tc", "é"}
	var lines strings.Builder
	for i, user := range users {
		fmt.Fprintf(&lines, `{"user":%s,"item":%q,"time":1751360400}`+"\n", strconv.Quote(user), [...]string{"0101", "unheard of"}[i%2])
	}
	log, out := writeFile(t, "log.jsonl", lines.String()), filepath.Join(t.TempDir(), "tonight.parquet")
	flags := []string{"recommend", "--device", "cpu", "--model", shopModel, "--top", "2", "--user", "user", "--item", "item", "--time", "time", "--logs", log}
	call(t, exitSuccess, "", append(flags, "--out", out)...)
	rows := testkit.Must(parquet.ReadFile[recommendation](out))(t)
	replies := decodeLines[struct {
		User  string
		Items []recommendation
	}](t, call(t, exitSuccess, "", flags...).out)
	if len(rows) != 2*len(users) || len(replies) != len(users) {
		t.Fatalf("%d rows and %d replies", len(rows), len(replies))
	}
	for i, got := range rows {
		want := replies[i/2].Items[i%2]
		want.User, want.Rank, want.Line = users[i/2], int32(i%2+1), int64(i/2+1)
		if isFallback := i/2%2 == 1; (got.Score == nil) != isFallback || !isFallback && *got.Score != *want.Score {
			t.Errorf("row %d has the score %v", i, got.Score)
		}
		if got.Score = want.Score; got != want || replies[i/2].User != want.User {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	contains(t, call(t, exitSuccess, "", append(flags, "--output", "csv")...).out, "\n007,1,", "\n'=1+1,1,")
}

func TestTheOutputAppearsWholeOrNotAtAll(t *testing.T) {
	const good = `{"user":"a\"b","history":["0101"]}` + "\n"
	for _, format := range []string{"jsonl", "csv", "parquet"} {
		out := filepath.Join(t.TempDir(), "tonight."+format)
		flags := []string{"recommend", "--device", "cpu", "--model", shopModel}
		call(t, exitSuccess, good+good, append(flags, "--out", out)...)
		call(t, exitSuccess, good, append(flags, "--out", out)...)
		contains(t, call(t, exitFailure, good+"{}x\n", append(flags, "--out", out)...).err, "was not written")
		call(t, exitFailure, "", append(flags, "--out", out, "--logs", shopLog, "absent.csv")...)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		contains(t, callWith(ctx, nil, append(flags, "--out", out, "--logs", shopLog)...).err, "interrupted")
		if readFile(t, out) != call(t, exitSuccess, good, append(flags, "--output", format)...).out || len(testkit.Must(os.ReadDir(filepath.Dir(out)))(t)) != 1 {
			t.Errorf("%s is not the last good run's, or not alone", out)
		}
	}
}

func TestWrongCallsWithLogs(t *testing.T) {
	flags := []string{"recommend", "--model", shopModel}
	for want, args := range map[string][]string{
		"need --logs":         {"--where", "price<20"},
		"unexpected argument": {shopLog, shopLog},
		"--logs is empty":     {"--logs", ""},
		"ends in .csv":        {"--output", "parquet", "--out", "a.csv"},
		"is not compressed":   {"--out", "a.csv.gz"},
		"read it as events":   {"--logs", "orders/", "--out", "orders/new/a.csv"},
		"--newest":            {"--logs", shopLog, "--newest=-1"},
	} {
		contains(t, call(t, exitWrongCall, "", append(flags, args...)...).err, want)
	}
	var table bytes.Buffer
	testkit.Check(t, parquet.Write(&table, []struct{ User, Item string }{{"u", "a"}}))
	for _, content := range []string{"user,item\nu,a\n", `{"user":"u","model":"x1","item":"a"}`, table.String(), readFile(t, shopModel)} {
		other := writeFile(t, "other", content)
		if contains(t, call(t, exitFailure, "", append(flags, "--logs", shopLog, "--out", other)...).err, "left as it is"); readFile(t, other) != content {
			t.Errorf("%.40q was replaced", content)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestASlowOutputHoldsBackTheBatches(t *testing.T) {
	source := &histories{log: testkit.Must(dataset.Read(t.Context(), []string{shopLog}, dataset.Options{}))(t), now: 1 << 40}
	var asked atomic.Int32
	answer := answerer(func(_ context.Context, requests []model.Request) ([]model.Reply, error) {
		asked.Add(int32(len(requests)))
		return make([]model.Reply, len(requests)), nil
	})
	full := errors.New("full")
	err := answer.users(t.Context(), source, maxBatchItems, jsonReplies{writerFunc(func([]byte) (int, error) {
		time.Sleep(20 * time.Millisecond)
		return 0, full
	})}, &console{err: t.Output()})
	if !errors.Is(err, full) || asked.Load() > maxBatchesAhead+1 {
		t.Errorf("%v, after %d of %d users", err, asked.Load(), len(source.log.Users))
	}
}

func TestProgressCountsUsers(t *testing.T) {
	for _, terminal := range []bool{false, true} {
		var notes bytes.Buffer
		progress := newUserMeter(400, &console{err: &notes})
		progress.terminal, progress.now = terminal, func() time.Time { return progress.start.Add(logLineInterval) }
		progress.update(100)
		if contains(t, notes.String(), "100 of 400 users, 10 users/s, 30s left"); strings.Contains(notes.String(), "25%") != terminal {
			t.Errorf("%q", notes.String())
		}
	}
}

func TestAnOutputThatTheNextRunWouldReadIsKnown(t *testing.T) {
	for _, c := range []struct {
		log, out string
		want     bool
	}{
		{"orders/a.csv", "./orders/a.csv", true}, {"orders/a.csv", "orders/b.csv", false}, {"orders", "orders/_out/a.csv", false},
		{"s3://b/orders/*.parquet", "s3://b/orders/tonight.parquet", true}, {"s3://b/orders/*.csv", "s3://b/orders/tonight.parquet", false},
		{"s3://b/day=*/", "s3://b/day=1/out/tonight.csv", true}, {"s3://b/day=*/", "s3://b/day=1/_tonight.csv", false}, {"s3://b/orders/*", "s3://b/tonight.csv", false},
	} {
		if isReadWith(c.log, c.out) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

// manyReplies have so many rows in all, each with its number as its score.
func manyReplies(rows int) (replies []model.Reply) {
	for row := range rows {
		if row%7 == 0 {
			replies = append(replies, model.Reply{User: strconv.Itoa(row / 7), Line: row/7 + 1})
		}
		replies[row/7].Items = append(replies[row/7].Items, model.Scored{Item: "i", Score: float32(row)})
	}
	return replies
}

func TestParquetIsTheSameWhateverTheBatchesAndCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	const count = 5*rowGroupRows + 3
	replies := manyReplies(count)
	write := func(cores, batch int) []byte {
		runtime.GOMAXPROCS(cores)
		var file bytes.Buffer
		output := newParquetReplies(&file, &console{err: t.Output()})
		for replies := range slices.Chunk(replies, batch) {
			testkit.Check(t, output.encode(replies)())
		}
		testkit.Check(t, output.close())
		return file.Bytes()
	}
	file := write(8, 999)
	if !bytes.Equal(file, write(1, len(replies))) {
		t.Error("the files differ")
	}
	rows := testkit.Must(parquet.Read[recommendation](bytes.NewReader(file), int64(len(file))))(t)
	for i, row := range rows {
		if *row.Score != float32(i) || row.User != strconv.Itoa(i/7) || len(rows) != count {
			t.Fatalf("row %d of %d is %+v", i, len(rows), row)
		}
	}
}

func TestAFailureHalfWayLeavesTheOldOutput(t *testing.T) {
	for _, format := range []string{"jsonl", "csv", "parquet"} {
		flags, notes := outputFlags{Out: filepath.Join(t.TempDir(), "tonight."+format)}, &console{err: t.Output()}
		call(t, exitSuccess, `{"history":["0101"]}`, "recommend", "--device", "cpu", "--model", shopModel, "--out", flags.Out)
		old, lost := readFile(t, flags.Out), errors.New("the device was lost")
		err := flags.writeReplies(t.Context(), notes, func(output replyWriter) error {
			return cmp.Or(output.encode(manyReplies(3*rowGroupRows))(), lost)
		})
		if !errors.Is(err, lost) || readFile(t, flags.Out) != old || len(testkit.Must(os.ReadDir(filepath.Dir(flags.Out)))(t)) != 1 {
			t.Errorf("%s: %v, and the old file is changed or not alone", format, err)
		}
	}
	full := errors.New("full")
	output := newParquetReplies(writerFunc(func([]byte) (int, error) { return 0, full }), &console{err: t.Output()})
	if err := cmp.Or(output.encode(manyReplies(2*rowGroupRows))(), output.close()); !errors.Is(err, full) {
		t.Errorf("on a full disk: %v", err)
	}
}
