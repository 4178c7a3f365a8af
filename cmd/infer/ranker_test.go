package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestChainFromLogToRecommendations(t *testing.T) {
	var rows strings.Builder
	rows.WriteString("user,item,time,stars\n")
	for event := range 1500 { // even items get 5 stars
		item := event * event % 101 % 20
		fmt.Fprintf(&rows, "u%d,i%d,%d,%d\n", event%150, item, 1e9+1000*int64(event), 5-item%2*4)
	}
	log, folder := writeFile(t, "ratings.csv", rows.String()), t.TempDir()
	retriever, ranker := filepath.Join(folder, "retriever.model"), filepath.Join(folder, "ranker.model")
	small := []string{"train", "--dim", "8", "--blocks", "1", "--epochs", "2", "--max-len", "8", log, "--out"}
	call(t, exitSuccess, "", append(small, retriever)...)
	contains(t, call(t, exitWrongCall, "", append(small, retriever, "--retriever", retriever)...).err, "would replace the retriever")
	trained := call(t, exitSuccess, "", append(small, ranker, "--retriever", retriever, "--action", "stars", "--task", "liked=5", "--rate", "0.03", "--table-rate", "0.05", "--batch", "8")...)
	contains(t, trained.err, "stand-in")
	contains(t, trained.out, "\nchain ", "\nretriever ", `the action "5"`, "against its retriever's")
	contains(t, call(t, exitSuccess, "", "inspect", ranker).out, "reorders the best 200", "format 4", "for the rate")
	report := decodeLines[struct {
		Ranker string
		Gain   struct{ Difference float64 }
	}](t, call(t, exitSuccess, "", "eval", "--json", "--model", retriever, "--ranker", ranker, log).out)[0]
	if report.Ranker == "" || report.Gain.Difference <= 0 {
		t.Errorf("%+v", report)
	}
	const request = `{"history":["i1"],"explain":true}`
	contains(t, call(t, exitSuccess, request, "recommend", "--model", retriever, "--ranker", ranker).out, `"ranker":"`, `"terms":`)
	contains(t, sameAsThePipe(t, ranker, log, nil, "--model", retriever, "--ranker", ranker), `"ranker":"`)
	t.Run("served", func(t *testing.T) { testServedChain(t, retriever, ranker, log, request) })
	contains(t, call(t, exitFailure, request, "recommend", "--model", retriever, "--ranker", retriever).err, "is no ranker", "--retriever")
	contains(t, call(t, exitFailure, "", "train", "--from", ranker, "--out", ranker, log).err, "--retriever")
	call(t, exitSuccess, "", "train", "--from", ranker, "--out", ranker, "--epochs", "0", log)
}

// These rankers are of formats 3 and 4, and every later release must chain them alike.
func TestStoredChainsGiveTheirRecordedAnswers(t *testing.T) {
	const stem = "../../testdata/shop-"
	for format, pair := range map[int][2]string{3: {"catalogue", "ranker"}, 4: {"blend", "tallies"}} {
		ranker := stem + pair[1] + ".model"
		want := decodeLines[reply](t, readFile(t, stem+pair[1]+".chain.jsonl"))
		if sameAnswers(t, recommend(t, stem+pair[0]+".model", "", "--ranker", ranker, "--top", "5", shopRequests), want); inspect(t, ranker).Format != format {
			t.Errorf("%s is not of format %d", ranker, format)
		}
	}
}

func TestRankerFromLogToScores(t *testing.T) {
	var rows strings.Builder
	rows.WriteString("user,item,time,stars,device,seconds\n")
	for event := range 600 { // even items get 5 stars, and the others 1 or 2
		item := event * 7 % 23
		fmt.Fprintf(&rows, "u%d,i%d,%d,%d,%s,%d\n", event%60, item, 1e9+60*int64(event), 5-item%2*(3+event%2), [...]string{"desk", "phone", ""}[event%3], item)
	}
	log, path := writeFile(t, "ratings.csv", rows.String()), filepath.Join(t.TempDir(), "ranker.model")
	train := func(status int, flags ...string) result {
		return call(t, status, "", append([]string{"train", "--preset", "ranker", "--holdout", "last", "--dim", "16", "--batch", "8", "--rate", "0.01", "--table-rate", "0.02", "--out", path, log}, flags...)...)
	}
	contains(t, train(exitWrongCall, "--task", "liked=5").err, "--task", "--action")
	contains(t, train(exitWrongCall, "--action", "stars").err, "--task", `"1", "2", "5"`)
	contains(t, train(exitWrongCall, "--action", "stars", "--task", "rated=1,2,5").err, "one class", "--negatives")
	contains(t, train(exitWrongCall, "--action", "stars", "--task", "liked=5", "--context", "4").err, "its own label")
	contains(t, call(t, exitWrongCall, "", "train", "--task", "liked=5", "--out", path, log).err, "--task", "preset ranker")
	contains(t, call(t, exitWrongCall, "", "train", "--architecture", "ranker", "--task", "liked=5", "--out", path, log).err, "--task", "--action")

	trained := train(exitSuccess, "--action", "stars", "--task", "liked=5", "--task", "stars", "--task", "long:seconds", "--context", "device", "--epochs", "3")
	contains(t, trained.out, "AUC", "RMSE", "item and user means")
	contains(t, call(t, exitSuccess, "", "inspect", path).out, "task liked", "true for 5", "the number in seconds", "context device", "2 values")
	contains(t, call(t, exitSuccess, "", "inspect", "--dot", path).out, "readout")
	report := decodeLines[struct {
		Users int
		Tasks map[string]struct{ AUC, LogLoss, Positives, RMSE float64 }
	}](t, call(t, exitSuccess, "", "eval", "--json", "--model", path, "--against", path, log).out)[0]
	if liked := report.Tasks["liked"]; report.Users != 60 || liked.AUC < 0.99 || liked.LogLoss <= 0 || liked.Positives < 20 || !(report.Tasks["stars"].RMSE < 1) {
		t.Errorf("%+v", report)
	}

	const request = `{"history":[{"item":"i1","action":2}],"candidates":["i4","i5"],"context":{"device":"desk"}}`
	fp8 := filepath.Join(t.TempDir(), "fp8.model")
	call(t, exitSuccess, "", "convert", "--force-fp8", "--model", path, "--out", fp8)
	call(t, exitSuccess, "", "train", "--from", path, "--since", "all", "--epochs", "1", "--out", path, log)
	call(t, exitSuccess, "", "train", "--from", path, "--retire", writeFile(t, "gone.txt", "i4\n"), "--out", path, log)
	for _, model := range []string{path, fp8} {
		items := decodeLines[struct {
			Items []struct {
				Score float64
				Tasks map[string]float64
			}
		}](t, call(t, exitSuccess, request, "score", "--model", model).out)[0].Items
		if items[0].Score < 0.8 || items[1].Score > 0.2 || items[0].Tasks["stars"] < 4 || items[1].Tasks["stars"] > 3 {
			t.Errorf("%+v", items)
		}
	}
	for _, command := range []string{"recommend", "embed"} {
		refused := call(t, exitFailure, request, command, "--model", path)
		contains(t, refused.out+refused.err, "is a ranker")
	}
}
