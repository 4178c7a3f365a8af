package dataset_test

import (
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/transducer/transducer/model/dataset"
)

func timesLog(times ...string) string {
	return "user;item;time\nu;a;" + strings.Join(times, "\nu;a;") + "\n"
}

func TestSpellingsOfOneMoment(t *testing.T) {
	want := time.Date(2024, time.January, 31, 13, 5, 0, 0, time.UTC).Unix()
	inBerlin := []string{
		"2024-01-31 14:05:00", "2024-01-31T14:05", "2024/1/31 14:05:00.250", "31.01.2024 14:05", "1/31/2024 2:05 pm",
		"31-Jan-2024 14:05:00", "Jan 31, 2024 2:05:00 PM", "20240131140500", "31.01.24 14:05", "Wed Jan 31 14:05:00 2024",
		"20240131140500.0", "2.0240131140500E+13", "31-JAN-24 02.05.00.000000000 PM",
	}
	anywhere := []string{
		"1706706300", "1706706300.75", "1706706300123", "1706706300123456", "1706706300123456789",
		"2024-01-31T13:05:00Z", "2024-01-31t08:05:00.5-05:00", "2024-01-31 14:05:00+01", "2024-01-31 13:05:00 UTC",
		"2024-01-31 14:05:00 +0100", "Wed, 31 Jan 2024 13:05:00 GMT", "31/Jan/2024:14:05:00 +0100", "1.7067063e+09",
	}
	for _, text := range slices.Concat(inBerlin, anywhere) {
		if got := read(t, dataset.Options{Timezone: "Europe/Berlin"}, timesLog(text)).History(0).Times[0]; got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
	if got := read(t, dataset.Options{}, timesLog("2024-01-31 13:05")).History(0).Times[0]; got != want {
		t.Errorf("without a zone: got %d, want %d", got, want)
	}
}

func TestASpreadsheetsDayNumbers(t *testing.T) {
	for unit, want := range map[string]string{"days": "u: a@1706706300", "seconds": "u: a@45322"} {
		if got := show(read(t, dataset.Options{TimeUnit: unit, Timezone: "Europe/Berlin"}, timesLog("45322.586806"))); got != want {
			t.Errorf("%s: got %q, want %q", unit, got, want)
		}
	}
}

func TestTheOrderOfDayAndMonth(t *testing.T) {
	for _, c := range []struct {
		times        []string
		given, order string
		first        string
	}{
		{[]string{"03/04/2024", "13/04/2024"}, "", "dmy", "2024-04-03"},
		{[]string{"03/04/2024", "04/13/2024"}, "", "mdy", "2024-03-04"},
		{[]string{"03/04/2024"}, "mdy", "mdy", "2024-03-04"},
		{[]string{"04/04/2024"}, "", "", "2024-04-04"},
	} {
		log := read(t, dataset.Options{DateOrder: c.given}, timesLog(c.times...))
		if first := time.Unix(log.Summary.First, 0).UTC().Format(time.DateOnly); first != c.first || log.Options.DateOrder != c.order {
			t.Errorf("%q: got %s in the order %q, want %s in %q", c.times, first, log.Options.DateOrder, c.first, c.order)
		}
	}
}

func TestDoubtfulTimesAreRefused(t *testing.T) {
	for want, times := range map[string][]string{
		`line 2: "03/04/2024" could have the day or the month first`: {"03/04/2024", "05/04/2024"},
		"not a date in the order dmy":                                {"13/04/2024", "04/13/2024"},
		"rounded by a spreadsheet":                                   {"1.70671E+09"},
		`"2024-01-31 13:05:00 CST" is neither`:                       {"2024-01-31 13:05:00 CST"},
		`"2024-02-30" is neither`:                                    {"2024-02-30"},
		"Options.TimeUnit=days or Options.TimeUnit=seconds":          {"45322.5", "45323"},
		"not a date in digits":                                       {"20240131", "1706706300"},
	} {
		if _, err := dataset.Read(t.Context(), write(t, timesLog(times...)), dataset.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
