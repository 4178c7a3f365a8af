package main

import (
	"path/filepath"
	"testing"
)

func TestEvalGatesARelease(t *testing.T) {
	poor, _ := trainTiny(t, "--rate", "1e-7", shopLog)
	gate := func(status int, args ...string) result {
		return call(t, status, "", append([]string{"eval", "--device", "cpu", shopLog}, args...)...)
	}
	contains(t, gate(exitSuccess, "--model", shopModel, "--against", poor).out, "old model", "ndcg@10 against", ": better")
	contains(t, gate(exitSuccess, "--model", poor, "--against", shopModel, "--tolerance", "0.9").out, ": worse")
	got := gate(exitRegressed, "--model", poor, "--against", shopModel, "--json", "--metric", "hr@5", "--cutoffs", "1,20")
	contains(t, got.err, "a regression: hr@5 fell")
	contains(t, got.out, `"regressed":true`, `"old":{`, `"hr@5":`, `"ndcg@20":`, `"coverage@1":`, `"new":{`, `"repeated":{`)

	for _, args := range [][]string{{"--metric", "mrr"}, {"--against", ""}, {"--against", poor, "--metric", "auc"}, {"--against", poor, "--tolerance", "5"}, {"--cutoffs", "0"}} {
		gate(exitWrongCall, append(args, "--model", poor)...)
	}
	gate(exitFailure, "--model", poor, "--against", filepath.Join(t.TempDir(), "missing"))
}

func TestEvalOnTheDayAfterTraining(t *testing.T) {
	log := writeFile(t, "log.csv", basketLog("user,item,time"))
	path, _ := trainTiny(t, "--until", "2024-01-01", "--holdout", "none", log)
	contains(t, call(t, exitSuccess, "", "eval", "--model", path, "--holdout", "2024-01-02", log).out, "2024-01-02: each distinct user", "30 users, 60 targets")
	contains(t, call(t, exitFailure, "", "eval", "--model", path, "--until", "2024-01-01", log).err, "trained on 30 of these 30", "events from 2024-01-02 on")
}
