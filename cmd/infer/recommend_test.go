package main

import (
	"bufio"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

type reply struct {
	User, Model, Fallback string
	Items                 []struct {
		Item, Label string
		Score       *float64
	}
	Unknown, Ignored []string
	Line             int
	Error            *struct{ Code, Field, Message string }
}

func (r reply) ids() []string {
	ids := []string{}
	for _, item := range r.Items {
		ids = append(ids, item.Item)
	}
	return ids
}

func recommend(t *testing.T, modelPath, input string, flags ...string) []reply {
	t.Helper()
	return decodeLines[reply](t, call(t, exitSuccess, input, append([]string{"recommend", "--device", "cpu", "--model", modelPath}, flags...)...).out)
}

func sameAnswers(t *testing.T, got, want []reply) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%d replies, want %d", len(got), len(want))
	}
	for i := range want {
		if got[i].User != want[i].User || !slices.Equal(got[i].ids(), want[i].ids()) {
			t.Fatalf("reply %d: %s gets %q, want %s and %q", i+1, got[i].User, got[i].ids(), want[i].User, want[i].ids())
		}
		for j, item := range want[i].Items {
			if score := *got[i].Items[j].Score; math.Abs(score-*item.Score) > 1e-4 {
				t.Errorf("reply %d: %s scores %v, want %v", i+1, item.Item, score, *item.Score)
			}
		}
	}
}

// These files are of each format, and every later release must read them.
func TestStoredModelsGiveTheirRecordedAnswers(t *testing.T) {
	for path, format := range map[string]int{shopModel: 1, shopModelFP8: 1, "../../testdata/shop-blend.model": 2} {
		want := decodeLines[reply](t, readFile(t, strings.TrimSuffix(path, ".model")+".replies.jsonl"))
		got := recommend(t, path, "", "--top", "5", shopRequests)
		sameAnswers(t, got, want)
		if about := inspect(t, path); about.Format != format || got[0].Model != want[0].Model || got[0].Items[0].Label != want[0].Items[0].Label {
			t.Errorf("%s: format %d, reply %+v", path, about.Format, got[0])
		}
	}
}

func TestHowRequestsWereSavedChangesNothing(t *testing.T) {
	clean := readFile(t, shopRequests)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := recommend(t, shopModel, clean)
	for _, input := range []string{utf16, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", " \r\n\r\n\ufeff"), strings.TrimSpace(clean)} {
		sameAnswers(t, recommend(t, shopModel, input, "-"), want)
	}
}

func TestARequestOverridesTheFlags(t *testing.T) {
	got := recommend(t, shopModel, `{"history":["0101"]}
{"history":["0101"],"top":2}
{"history":["0101"],"seen":"drop"}
{"history":["new"],"colour":"red"}
`, "--top", "500", "--seen", "keep")
	for i, want := range []int{120, 2, 119, 120} {
		if len(got[i].Items) != want {
			t.Errorf("request %d: %d items, want %d", i+1, len(got[i].Items), want)
		}
	}
	if cold := got[3]; cold.Fallback != "popular" || cold.Items[0].Score != nil || !slices.Equal(cold.Unknown, []string{"new"}) || !slices.Equal(cold.Ignored, []string{"colour"}) {
		t.Errorf("with no known item: %+v", cold)
	}
}

func TestBadLinesGetErrorsAndTheRestAreServed(t *testing.T) {
	const good = `{"history":["0101"]}` + "\n"
	input := good + "\nnot json\n" + `{"history":[{"item":"0101","time":1706706300123}]}` + "\n" + strings.Repeat("x", maxRequestBytes+1) + "\n" + good
	got := call(t, exitFailure, input, "recommend", "--model", shopModel)
	contains(t, got.err, "3 of 5 requests failed, the first at line 3")
	replies := decodeLines[reply](t, got.out)
	if len(replies) != 5 || len(replies[0].Items) != 10 || len(replies[4].Items) != 10 {
		t.Fatalf("replies:\n%s", got.out)
	}
	for i, want := range []string{"JSON", "milliseconds", "limit"} {
		bad := replies[i+1]
		if contains(t, bad.Error.Message, want); bad.Line != i+3 || bad.Error.Code != "invalid" {
			t.Errorf("line %d: %+v, %+v", i+3, bad, bad.Error)
		}
	}
	if field := replies[2].Error.Field; field != "history[0].time" {
		t.Errorf("field %q", field)
	}
}

func TestRepliesKeepTheirOrderAcrossBatches(t *testing.T) {
	var input strings.Builder
	const requests = 2*maxBatch + 7
	for i := range requests {
		fmt.Fprintf(&input, `{"user":"%d","history":["0101"],"top":1}`+"\n", i)
	}
	got := recommend(t, shopModel, input.String())
	if len(got) != requests {
		t.Fatalf("%d replies", len(got))
	}
	for i, r := range got {
		if r.User != fmt.Sprint(i) {
			t.Fatalf("reply %d is for user %s", i, r.User)
		}
	}
}

func TestEachReplyComesBeforeTheNextRequestIsSent(t *testing.T) {
	stdin, requests := io.Pipe()
	replies, stdout := io.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	status := make(chan int, 1)
	go func() {
		status <- run(ctx, []string{"recommend", "--model", shopModel}, &console{in: stdin, out: stdout, err: io.Discard})
		_, _ = stdout.Close(), stdin.Close()
	}()
	lines := bufio.NewScanner(replies)
	for _, user := range []string{"first", "second"} {
		if _, err := fmt.Fprintf(requests, `{"user":%q,"history":["0101"]}`+"\n", user); err != nil || !lines.Scan() {
			t.Fatalf("no reply: %v", err)
		}
		contains(t, lines.Text(), user)
	}
	cancel()
	if got := <-status; got != exitFailure {
		t.Errorf("interrupted while waiting: exit status %d", got)
	}
}

func TestAllowFile(t *testing.T) {
	allow := writeFile(t, "allow.txt", "\ufeffitem\r\n0102\r\n\r\n \"0203\";;\r\n0102\r\n0101")
	input := `{"history":["0101"]}
{"history":["0101"],"allow":["0203","0505"]}
{"history":["0101"],"allow":["0505"]}
`
	got := call(t, exitSuccess, input, "recommend", "--model", shopModel, "--allow", allow)
	contains(t, got.err, `does not know 1 of its ids, the first at line 1, "item"`)
	replies := decodeLines[reply](t, got.out)
	for i, want := range [][]string{{"0102", "0203"}, {"0203"}, {}} {
		if !slices.Equal(replies[i].ids(), want) {
			t.Errorf("request %d: %q, want %q", i+1, replies[i].ids(), want)
		}
	}
	if none := recommend(t, shopModel, input, "--allow", writeFile(t, "empty.txt", "")); len(none[0].Items) != 0 {
		t.Errorf("an empty list allowed %q", none[0].ids())
	}
	contains(t, call(t, exitFailure, input, "recommend", "--model", shopModel, "--allow", writeFile(t, "zeros.txt", "102\n")).err, "zeros.txt", "knows none")
}

func TestUsersTextStaysText(t *testing.T) {
	ids := []string{"0108775", "108775", "NA", "9007199254740993", "=1+1", "@a", "'=b", "'tis", "-5", "<b>&", `a,"b"`}
	var log strings.Builder
	rows := [][]string{{"user", "item"}, {"u", "start"}}
	for _, id := range ids {
		rows = append(rows, []string{"u", id})
	}
	if err := csv.NewWriter(&log).WriteAll(rows); err != nil {
		t.Fatal(err)
	}
	path, _ := trainTiny(t, "--holdout", "none", "--label", "item", writeFile(t, "log.csv", log.String()))
	const request = `{"user":"+u","history":["start"],"top":20}` + "\n"

	asJSON := call(t, exitSuccess, request, "recommend", "--model", path).out
	contains(t, asJSON, `"<b>&"`)
	ranked := decodeLines[reply](t, asJSON)[0].ids()
	if !slices.Equal(slices.Sorted(slices.Values(ranked)), slices.Sorted(slices.Values(ids))) {
		t.Errorf("JSON has %q", ranked)
	}

	asCSV := call(t, exitFailure, request+"{\n", "recommend", "--model", path, "--output", "csv")
	contains(t, asCSV.err, "line 2: requests are JSON Lines")
	rows, err := csv.NewReader(strings.NewReader(asCSV.out)).ReadAll()
	if err != nil || len(rows) != 1+len(ids) || strings.Join(rows[0], ",") != "user,rank,item,label,score,line" {
		t.Fatalf("%v in:\n%s", err, asCSV.out)
	}
	for i, id := range ranked {
		if slices.Contains([]string{"=1+1", "@a", "'=b"}, id) {
			id = "'" + id
		}
		if want := []string{"'+u", fmt.Sprint(i + 1), id, id}; !slices.Equal(rows[i+1][:4], want) {
			t.Errorf("row %q, want %q", rows[i+1], want)
		}
	}
}
