package dataset_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/model/dataset"
)

// daily is a log with an event on each of some days from the start of 2011, and then on the given ones.
func daily(days int, more ...string) string {
	var dates []string
	for day := range days {
		dates = append(dates, time.Date(2011, time.January, 1+day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly))
	}
	return timesLog(append(dates, more...)...)
}

func TestAFewMisdatedEventsAreLeftOut(t *testing.T) {
	inDays := func(days int) string { return time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly) }
	for _, c := range []struct {
		content, until string
		last, named    string
		leftOut        int
	}{
		{content: daily(2, "2099-01-01"), last: "2011-01-02", named: "log1.csv, line 4, 2099-01-01 00:00:00 UTC", leftOut: 1},
		{content: timesLog(inDays(0), inDays(1), inDays(3)), last: inDays(1), named: "line 4", leftOut: 1},
		{content: daily(365, "2021-06-01", "2099-01-01", "2021-06-02"), last: "2011-12-31", named: "line 367, 2021-06-01", leftOut: 3},
		{content: daily(365, "2099-01-01", "2100-01-01"), until: "2099-01-01", last: "2099-01-01"},
		{content: daily(365, "2021-06-01"), until: "2022-01-01", last: "2021-06-01"},
		{content: daily(30, "2012-01-01"), last: "2012-01-01"},                                  // within a year
		{content: daily(730, "2014-06-01"), last: "2014-06-01"},                                 // within the span of the rest
		{content: daily(365, slices.Repeat([]string{"2021-06-01"}, 10)...), last: "2021-06-01"}, // no tiny share
		{content: daily(5, "2021-06-01"), last: "2021-06-01"},
	} {
		log := read(t, dataset.Options{Until: c.until}, c.content)
		if last := time.Unix(log.Summary.Last, 0).UTC().Format(time.DateOnly); last != c.last || log.Summary.MisdatedEvents != c.leftOut {
			t.Errorf("want the end %s and %d left out:\n%s", c.last, c.leftOut, log.Summary)
		}
		expectInSummary(t, log, c.named)
	}
}

func TestAMisdatedEventIsFoundInALongFile(t *testing.T) {
	rows := strings.Repeat("u,a b,1706706300\n\n", 20_000)
	log := read(t, dataset.Options{}, "user,item,time\nv,c,1706706300\n", "user,items,time\n"+rows+"w,d,4070908800\n"+rows)
	if expectInSummary(t, log, "log2.csv, line 40002, 2099-01-01"); slices.Contains(log.Users, "w") || slices.Contains(log.Items, "d") {
		t.Errorf("the users are %q, and the items %q", log.Users, log.Items)
	}
}

func TestManyEventsInTheFutureAreAnError(t *testing.T) {
	expectErrors(t, []reading{
		{content: daily(20, "2099-01-01", "2099-01-02", "2099-01-03", "2099-01-04"), want: "4 of 24 events are dated after tomorrow"},
		{content: timesLog("2099-01-01"), want: "Options.Until=2099-01-01 keeps them"},
		{content: timesLog("50000000000", "50000000001"), want: "Options.Time=none with Options.Order"},
	})
}
