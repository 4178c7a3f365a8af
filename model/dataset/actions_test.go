package dataset_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

func TestAutoActionFindsAColumn(t *testing.T) {
	ids := "user,item,event\n"
	for i := range 70 {
		ids += fmt.Sprintf("u,i,e%d\n", i)
	}
	const old, recent = "user,item,time\nu,a,1700000000\n", "user,item,time,Event Type\nu,b,1700000001,view\nu,c,1700000002,\\N\nu,c,1700000003,buy\n"
	for name, c := range map[string]struct {
		files []string
		want  string
	}{
		"a usual name":          {[]string{recent}, "view,,buy"},
		"only the later file":   {[]string{old, recent}, ",view,,buy"},
		"only the earlier file": {[]string{recent, old}, ",view,,buy"},
		"JSON Lines":            {[]string{`{"user":"u","item":"a"}` + "\n" + `{"user":"u","item":"b","action":"buy"}`}, ",buy"},
		"the best name":         {[]string{"user,item,event,action\nu,a,x,view\n"}, "view"},
		"no such column":        {[]string{old}, "none"},
		"an empty column":       {[]string{"user,item,action\nu,a,\n"}, "none"},
		"a column of ids":       {[]string{ids}, "none"},
	} {
		var paths []string
		for i, text := range c.files {
			paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprint(i)))
			testkit.Check(t, os.WriteFile(paths[i], []byte(text), 0o600))
		}
		log := testkit.Must(dataset.Read(t.Context(), paths, dataset.Options{Action: dataset.AutoAction}))(t)
		var got []string
		for _, action := range log.History(0).Actions {
			got = append(got, log.Actions[action])
		}
		if log.Actions == nil && got == nil && log.Options.Action == "" {
			got = []string{"none"}
		}
		if strings.Join(got, ",") != c.want {
			t.Errorf("%s: got %q, and want %q", name, got, c.want)
		}
	}
}

func TestTargetingHoldsOutEventsOfItsActions(t *testing.T) {
	var events []dataset.Event
	for _, text := range []string{"u a view 1", "u a buy 1", "u b view 2", "u b buy 3", "u c buy 3", "u d view 3", "u e view 4", "v a view 1", "v b view 4"} {
		e, day := dataset.Event{}, 0
		testkit.Must(fmt.Sscan(text, &e.User, &e.Item, &e.Action, &day))(t)
		e.Time = time.Date(2024, 1, day, 0, 0, 0, 0, time.UTC)
		events = append(events, e)
	}
	log := testkit.Must(dataset.FromEvents(events, dataset.Options{}))(t)
	describe := func(s *dataset.Split) (text string) {
		for _, c := range s.Cases {
			text += fmt.Sprint(len(c.History.Items), c.Targets, " ")
		}
		return text + fmt.Sprint(len(s.Train(0).Items), len(s.Train(1).Items))
	}
	for holdout, want := range map[dataset.Holdout]string{"last": "4 [2] 4 2", "last-time": "3 [1 2] 3 2", "2024-01-02": "3 [1 2] 2 1"} {
		all := testkit.Must(log.Split(holdout))(t)
		bought := testkit.Must(all.Targeting("buy"))(t)
		if got := describe(bought); got != want || describe(testkit.Must(bought.Targeting())(t)) != describe(all) {
			t.Errorf("%s: got %s, and want %s", holdout, got, want)
		}
	}
	inner := testkit.Must(log.Split("none"))(t).Divide(func(int, dataset.History) int { return 1 })
	bought := testkit.Must(inner.Targeting("buy"))(t)
	if actions, _ := bought.Log.TargetActions(); describe(bought) != "1 [0] 3 [1 2] 1 1" || !slices.Equal(actions, []string{"buy"}) || bought.Log.RepeatShare() != 0 {
		t.Errorf("a divided split gives %s", describe(bought))
	}
}
