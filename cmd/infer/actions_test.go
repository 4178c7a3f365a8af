package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestActionsFromLogToRecommendations(t *testing.T) {
	var rows strings.Builder
	rows.WriteString("user,item,time,event_type\n")
	for visit := range 400 { // a user looks at an item, and buys it at their next visit
		user, day := visit%50, visit/50
		fmt.Fprintf(&rows, "u%d,i%d,%d,view\n", user, (7*user+day+1)%40, 1e9+86400*int64(day))
		fmt.Fprintf(&rows, "u%d,i%d,%d,purchase\n", user, (7*user+day)%40, 1e9+86400*int64(day)+60)
	}
	log, path := writeFile(t, "events.csv", rows.String()), filepath.Join(t.TempDir(), "shop.model")
	train := func(status int, flags ...string) result {
		return call(t, status, "", append([]string{"train", "--dim", "8", "--blocks", "1", "--epochs", "1", "--out", path, log}, flags...)...)
	}
	contains(t, train(exitSuccess).err, `action "event_type"`, "chose target_action all", "--target-action")
	contains(t, train(exitWrongCall, "--target-action", "buy").err, "--target-action", `"purchase", "view"`)
	contains(t, train(exitWrongCall, "--target-action", "purchase", "--action", "none").err, "has no actions", "--action")

	trained := train(exitSuccess, "--target-action", "purchase")
	contains(t, trained.err, "chose seen drop", `not seen after only "view"`)
	contains(t, trained.out, `only events with the action "purchase"`)
	contains(t, call(t, exitSuccess, "", "inspect", path).out, "predicted actions", "not seen after")
	contains(t, call(t, exitFailure, "", "eval", "--model", path, "--target-action", "view", log).err, "has no other", "--target-action")
	requests := call(t, exitSuccess, "", "histories", log).out
	contains(t, call(t, exitSuccess, requests, "recommend", "--top", "1", "--output", "csv", "--model", path).out, "\nu0,1,i8,", "\nu1,1,i15,")
}
