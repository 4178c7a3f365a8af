package dataset_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/model/dataset"
)

func TestHoldouts(t *testing.T) {
	log := read(t, dataset.Options{}, `user,item,time
basket,a,1
basket,c,9
basket,b,9
basket,c,9
once,a,20
plain,b,2
plain,a,3
`)
	for holdout, want := range map[dataset.Holdout]string{
		"":                      "train [a@1 c@9 b@9] [] [b@2] through 9; basket [a@1 c@9 b@9] -> c at 9; plain [b@2] -> a at 3; 1 tied",
		dataset.HoldoutLastTime: "train [a@1] [] [b@2] through 2; basket [a@1] -> b c at 9; plain [b@2] -> a at 3; 0 tied",
		dataset.HoldoutNone:     "train [a@1 c@9 b@9 c@9] [a@20] [b@2 a@3] through 20; 0 tied",
	} {
		split, err := log.Split(holdout)
		if err != nil {
			t.Fatal(err)
		}
		got := "train"
		for user := range log.Users {
			got += " [" + showHistory(log, split.Train(user)) + "]"
		}
		got += fmt.Sprintf(" through %d; ", split.Through)
		for _, c := range split.Cases {
			got += fmt.Sprintf("%s [%s] ->", log.Users[c.User], showHistory(log, c.History))
			for _, target := range c.Targets {
				got += " " + log.Items[target]
			}
			got += fmt.Sprintf(" at %d; ", c.Now)
		}
		if got += fmt.Sprintf("%d tied", split.Tied); got != want {
			t.Errorf("%q:\n got %s\nwant %s", holdout, got, want)
		}
	}
}

func TestHoldoutsWithoutTimes(t *testing.T) {
	log := read(t, dataset.Options{}, "user,item\nu,a\nu,b\n")
	if split, err := log.Split(dataset.HoldoutLast); err != nil || len(split.Cases) != 1 || split.Tied != 0 {
		t.Errorf("last: %+v, %v", split, err)
	}
	for _, holdout := range []dataset.Holdout{dataset.HoldoutLastTime, "first"} {
		if _, err := log.Split(holdout); err == nil {
			t.Errorf("%s was accepted", holdout)
		}
	}
}

func TestPartlyTimedEventsAreRefused(t *testing.T) {
	events := []dataset.Event{{User: "u", Item: "a", Time: time.Unix(5, 0)}, {User: "u", Item: "b"}}
	if _, err := dataset.FromEvents(events, dataset.Options{}); err == nil || !strings.Contains(err.Error(), "events[1]") {
		t.Errorf("got %v", err)
	}
}
