package shop

import (
	"reflect"
	"testing"
	"time"
)

func TestTheShopHasRepeatsLaunchesAndReturningCustomers(t *testing.T) {
	events := Events()
	if !reflect.DeepEqual(events, Events()) {
		t.Error("two calls give different logs")
	}
	end := events[len(events)-1].Time
	lastWeek := end.AddDate(0, 0, -7)
	bought, joined, launched, returning := map[[2]string]bool{}, map[string]time.Time{}, map[string]time.Time{}, map[string]bool{}
	repeats, novelties := 0, 0
	for _, e := range events {
		if joined[e.User].IsZero() {
			joined[e.User] = e.Time
		}
		if launched[e.Item].IsZero() {
			launched[e.Item] = e.Time
		}
		if bought[[2]string{e.User, e.Item}] {
			if repeats++; lasts[e.Label] == 0 {
				t.Fatalf("%s buys %s twice", e.User, e.Label)
			}
		}
		bought[[2]string{e.User, e.Item}] = true
		if e.Time.After(lastWeek) && joined[e.User].Before(lastWeek) {
			returning[e.User] = true
		}
		if launched[e.Item].After(lastWeek) {
			novelties++
		}
	}
	t.Logf("%d events, %d repeats; in the last week, %d returning customers and %d sales of new products", len(events), repeats, len(returning), novelties)
	if len(events) < 9000 || len(events) > 12000 || repeats < len(events)/6 || len(returning) < customers/2 || novelties < 30 {
		t.Error("the log is out of proportion")
	}
	for _, visit := range Visits() {
		if wait := visit.Now.Sub(end); wait <= 0 || wait > 24*time.Hour {
			t.Errorf("a visit comes %v after the log", wait)
		}
		for _, e := range visit.Purchases {
			if launched[e.Item].IsZero() || e.Time.After(end) {
				t.Errorf("a visitor bought %s at %v", e.Label, e.Time)
			}
		}
	}
}
