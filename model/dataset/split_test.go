package dataset_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

func showCases(split *dataset.Split) string {
	var cases []string
	for _, c := range split.Cases {
		text := fmt.Sprintf("%s %d ->", split.Log.Users[c.User], len(c.History.Items))
		for _, target := range c.Targets {
			text += " " + split.Log.Items[target]
		}
		cases = append(cases, text)
	}
	return strings.Join(cases, "; ")
}

func TestADateHoldsOutDays(t *testing.T) {
	const content = `user,item,time
old,a,2024-01-30T10:00:00Z
old,b,2024-01-31T23:30:00Z
old,c,2024-02-01T09:00:00Z
old,c,2024-02-01T12:00:00Z
old,a,2024-02-03T12:00:00Z
new,a,2024-02-01T12:00:00Z
new,b,2024-02-02T12:00:00Z
`
	for zone, want := range map[string]string{
		"":              "new 1 -> b; old 2 -> c; old 4 -> a",
		"Europe/Berlin": "new 1 -> b; old 1 -> b c; old 4 -> a",
	} {
		split := testkit.Must(read(t, dataset.Options{Timezone: zone}, content).Split("2024/2/1"))(t)
		if got := showCases(split); got != want || split.Holdout != "2024-02-01" || len(split.Train(0).Items) != 0 {
			t.Errorf("%q: got %q as %s, want %q", zone, got, split.Holdout, want)
		}
	}
	for _, holdout := range []dataset.Holdout{"2024-03-01", "2024-02-01 12:00", "2024", "1706706300", "02/01/2024"} {
		if _, err := read(t, dataset.Options{}, content).Split(holdout); err == nil {
			t.Errorf("%s was accepted", holdout)
		}
	}
}

func TestValidationNeverSeesTheTest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var events []dataset.Event
	for i := range 600 { // each item occurs once, so it names its event
		events = append(events, dataset.Event{User: fmt.Sprint(random.IntN(90)), Item: fmt.Sprint(i), Time: time.Unix(random.Int64N(40)*43200, 0)})
	}
	log := testkit.Must(dataset.FromEvents(events, dataset.Options{}))(t)
	for _, holdout := range []dataset.Holdout{"last", "last-time", "none", "1970-01-15"} {
		test := testkit.Must(log.Split(holdout))(t)
		validation := testkit.Must(test.Validate())(t)
		for _, c := range validation.Cases {
			allowed, trained := test.Train(c.User).Items, validation.Train(c.User).Items
			for _, item := range slices.Concat(c.History.Items, c.Targets) {
				if !slices.Contains(allowed, item) {
					t.Fatalf("%s: validation uses a test event of user %d", holdout, c.User)
				}
			}
			if slices.ContainsFunc(c.Targets, func(item int32) bool { return slices.Contains(trained, item) }) {
				t.Fatalf("%s: a validation target of user %d is trained on", holdout, c.User)
			}
		}
	}
}

func TestActionsFollowTheirEvents(t *testing.T) {
	log := read(t, dataset.Options{Action: "type"}, "user,item,type,time\nu,b,view,9\nv,a,cart,1\nu,a,buy,2\n")
	if got := log.History(0).Actions; !slices.Equal(log.Actions, []string{"buy", "cart", "view"}) || !slices.Equal(got, []int32{0, 2}) {
		t.Errorf("actions %q, and %v for the first user", log.Actions, got)
	}
}

func TestFurtherColumnsAreKept(t *testing.T) {
	log := read(t, dataset.Options{Columns: []string{"Device", "3"}}, "user,item,time,device\nu,b,9,phone\nu,a,2,\n")
	if got := fmt.Sprintf("%q %v", log.Columns, log.History(0).Cells); got != `[["" "phone"] ["2" "9"]] [0 0 1 1]` {
		t.Errorf("got %s", got)
	}
}

func TestFilters(t *testing.T) {
	const content = `user;item;n;kind;time
u;a;1;view;2024-01-30 10:00
u;b;-2;buy;2024-01-31 23:59:59
u;c;2,5;cart;2024-02-01 00:00
u;d;;buy, later;2024-02-02 00:00
v;a;1.0;view;2024-02-03 00:00
`
	where := func(conditions ...string) dataset.Options { return dataset.Options{Where: conditions} }
	for _, c := range []struct {
		options dataset.Options
		want    string
	}{
		{where("n>0"), "aca"},
		{where(" N <= 1 ", "kind!=view"), "b"},
		{where("n=1"), "aa"},
		{where("kind=buy,cart"), "bc"},
		{where(`kind="buy, later"`), "d"},
		{where("n="), "d"},
		{where("time>=2024-02-01"), "cda"},
		{dataset.Options{Until: "2024-01-31"}, "ab"},
		{dataset.Options{Until: "2024-02-01 00:00"}, "abc"},
		{dataset.Options{DropItems: []string{"a", "z"}}, "bcd"},
		{dataset.Options{Until: "2024-02-02", MinEvents: 4}, "abcd"},
	} {
		log, got := read(t, c.options, content), ""
		for user := range log.Users {
			for _, item := range log.History(user).Items {
				got += log.Items[item]
			}
		}
		if s := log.Summary; got != c.want || s.Events+s.FilteredRows+s.LateEvents+s.UnwantedEvents+s.DroppedEvents != 5 {
			t.Errorf("%+v: got %q, want %q\n%s", c.options, got, c.want, s)
		}
	}
	for want, options := range map[string]dataset.Options{
		`line 2: Options.Where "kind>0": "view" is not a number`: where("kind>0"),
		"no such column":                          where("price>0"),
		"in quotes for the shell":                 where("n"),
		"one Options.Where for each":              where("kind=buy and n>0"),
		"needs a number or a time":                where("n>many"),
		"no events; Options.Where dropped 5 rows": where("n>9"),
		"no events; Options.Until dropped 5":      {Until: "2020-01-01"},
		"Options.DateOrder":                       {Until: "01/02/2024"},
	} {
		if _, err := dataset.Read(t.Context(), write(t, content), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
