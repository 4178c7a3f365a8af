package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/transducer/transducer/model/dataset"
)

func TestHistories(t *testing.T) {
	log := writeFile(t, "log.csv", "user,item,kind,time\nu2,007,view,30\nu1,<b>,buy,20\nu1,a,view,10\n")
	for want, args := range map[string][]string{
		`{"user":"u1","history":[{"item":"a","time":10},{"item":"<b>","time":20}],"now":30}
{"user":"u2","history":[{"item":"007","time":30}],"now":30}`: nil,
		`{"user":"u1","history":[{"item":"<b>","time":20,"action":"buy"}],"now":20}`: {"--now", "20", "--newest", "1", "--action", "kind"},
		`{"user":"u1","history":[{"item":"<b>"},{"item":"a"}]}`:                      {"--time", "none", "--min-events", "2"},
	} {
		if got := call(t, exitSuccess, "", append([]string{"histories", log}, args...)...).out; got != want+"\n" {
			t.Errorf("%q:\n got %s\nwant %s", args, got, want)
		}
	}
	contains(t, call(t, exitWrongCall, "", "histories", "--now", "soon", log).err, `--now: "soon"`)
	contains(t, call(t, exitFailure, "", "histories", "--now", "5", log).err, "before the log's first event")
}

func TestAHistoryStaysWithinARequest(t *testing.T) {
	log, history := &dataset.Log{Items: []string{strings.Repeat("\x01", 1000)}}, dataset.History{Items: make([]int32, 4000)}
	history.Items = history.Items[:newestThatFit(log, "u", history)]
	request := historyRequest{User: "u", History: eventsOf(nil, log, history)}
	var line strings.Builder
	if err := jsonEncoder(&line).Encode(request); err != nil || line.Len() >= maxRequestBytes || line.Len() < maxRequestBytes*9/10 {
		t.Errorf("a line of %d bytes, %v", line.Len(), err)
	}
}

func TestFromLogsToNamedRecommendations(t *testing.T) {
	log := writeFile(t, "log.csv", "wer;was;n;ts\nu1;a;1;1\nu1;b;1;2\nu1;c;-1;3\nu1;post;1;3\nu2;b;1;1\nu2;c;1;2\n")
	path := filepath.Join(t.TempDir(), "m")
	call(t, exitSuccess, "", "train", "--out", path, "--device", "cpu", "--epochs", "1", "--holdout", "none", "--user", "wer", "--item", "was",
		"--where", "n>0", "--drop-items", writeFile(t, "drop", "post\n"), "--labels", writeFile(t, "items", "id,name\na,=Mug\nc,Pan\n"), log)
	requests := call(t, exitSuccess, "", "histories", "--model", path, log)
	contains(t, requests.err, "--where dropped 1 row", "--drop-items dropped 1 event")
	rows := call(t, exitSuccess, requests.out, "recommend", "--model", path, "--device", "cpu", "--output", "csv").out
	contains(t, rows, "\nu1,1,c,Pan,", "\nu2,1,a,'=Mug,")
}

func TestAModelRemembersQuotesOrderAndMissingWords(t *testing.T) {
	log := writeFile(t, "log.tsv", "user\titem\tdate\tstep\nu\t\"b\t2024-01-31\t2\nu\ta\t2024-01-31\t1\nNA\ta\t2024-01-31\t1\n")
	contains(t, call(t, exitFailure, "", "histories", log).err, "--quote none")
	path, _ := trainTiny(t, "--holdout", "none", "--quote", "none", "--order", "step", "--missing", "NA", log)
	const events = `{"item":"a","time":1706659200},{"item":"\"b","time":1706659200}`
	if got := call(t, exitSuccess, "", "histories", "--model", path, log).out; got != `{"user":"u","history":[`+events+`],"now":1706659200}`+"\n" {
		t.Errorf("got %s", got)
	}
	cleared := call(t, exitSuccess, "", "histories", "--model", path, "--order", "none", "--missing", "", log)
	contains(t, cleared.err, `give --order "step"`, "3 events")
	contains(t, call(t, exitFailure, "", "histories", "--model", path, "--quote", "auto", log).err, "a quote is opened")
}

func TestARowInTheFutureIsNotTheTimeOfTheRequests(t *testing.T) {
	log := writeFile(t, "log.csv", "user,item,time\nu,a,2024-01-30\nu,b,2099-01-01\nu,c,2024-01-31\n")
	got := call(t, exitSuccess, "", "histories", log)
	contains(t, got.out, `"now":1706659200`)
	contains(t, got.err, "log.csv, line 3, 2099-01-01", "--until 2099-01-01")
}

func TestNoRequestsIsAnError(t *testing.T) {
	for _, input := range []string{"", "\ufeff\n \n"} {
		got := call(t, exitFailure, input, "recommend", "--model", shopModel, "--output", "csv")
		if contains(t, got.err, "standard input has no requests"); got.out != "" {
			t.Errorf("wrote %q", got.out)
		}
	}
}
