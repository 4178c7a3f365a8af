package dataset_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/model/dataset"
)

func TestAStrayQuoteSwallowsNoRows(t *testing.T) {
	open := fixture(t, "cases/tsv_open_quote.tsv")
	const stray = "a quote is opened and not closed before line"
	expectErrors(t, []reading{
		{content: open, want: "line 3: " + stray + " 4"},
		{content: strings.ReplaceAll(open, "\t", ","), want: "line 3: " + stray + " 4"},
		{content: fixture(t, "cases/tsv_lone_quote.tsv"), want: "Options.Quote=none"},
		{content: "user,title,item,time\nann,\"Lantern,a,1\nbob,Dub 12\",b,2\n", want: stray},
		{content: "user,title,item\nann,\"Lantern,a\nbob,Dub 12\",b\n", want: stray},
		{content: "user, item, title\nann, a, \"Lantern\nbob, b, Dub 12\"\n", want: stray},
		{"1,7,\"Lantern\n2,8,x\n3,9,Dub 12\"\n", dataset.Options{User: "1", Item: "2", Time: "none"}, "line 1: " + stray},
		{clean, dataset.Options{Labels: write(t, "item,name\na,\"Lantern\nb,Dub 12\"\n")[0]}, stray},
	})
	for name, want := range map[string]int{"tsv_open_quote.tsv": 6, "tsv_lone_quote.tsv": 3} {
		log := read(t, dataset.Options{Quote: "none", Label: "title"}, fixture(t, "cases/"+name))
		if log.Events() != want || log.Labels[1] != `"Lantern Song` {
			t.Errorf("%s: got %s with the labels %q", name, show(log), log.Labels)
		}
	}
}

func TestQuotedLineBreaksAreRead(t *testing.T) {
	expectLogs(t, []reading{
		{content: "user,item,time,review\nu1,a,5,\"Good.\nSmall, light, cheap, red\n\nBut, oh, 3 broke\"\nu1,b,6,\n", want: "u1: a@5 b@6"},
		{content: "user,item,review\nann,a,\"Good.\nSmall, light, cheap\"\nann,b,\n", want: "ann: a@0 b@0"},
		{content: "user,address,item,time\nu1,\"1 High St\nLeeds, UK\",a,5\n", want: "u1: a@5"},
		{"user,item,time,note\nu1,a,5,\"was:\nu1,b,6,x\"\n", dataset.Options{Quote: "csv"}, "u1: a@5"},
	})
}

func TestBackslashesBeforeQuotes(t *testing.T) {
	for cell, label := range map[string]string{
		`"Best \"dad\" mug"`: `Best "dad" mug`,
		`"12\""`:             `12"`,
		`"12\", red"`:        `12", red`,
		`"\"a\",\\"`:         `"a",\`,
		"\"a\\\"\nb\"":       "a\"\nb",
	} {
		content := "user,item,name,time\nu,a," + cell + ",5\nu,b,\"\",6\nu,c,\"x,y\",7\n"
		expectErrors(t, []reading{{content: content, want: "line 2: a quote inside quotes follows a backslash, as Spark writes it; give Options.Quote=backslash"}})
		if log := read(t, dataset.Options{Quote: "backslash", Label: "name"}, content); !slices.Equal(log.Labels, []string{label, "", "x,y"}) {
			t.Errorf("%s: got %q", cell, log.Labels)
		}
	}
	// These are sound CSV.
	for cell, label := range map[string]string{`"C:\mugs\"`: `C:\mugs\`, `"{""a"":""\""x""}"`: `{"a":"\"x"}`} {
		if log := read(t, dataset.Options{Label: "name"}, "user,item,name,note\nu,a,"+cell+",\"x\"\n"); log.Labels[0] != label {
			t.Errorf("%s: got %q", cell, log.Labels)
		}
	}
}

func TestLabelsAreQuotedInTheirOwnWay(t *testing.T) {
	for content, want := range map[string]string{"item,name\na,\"Mug, red\"\n": "Mug, red", "item,name\na,\"Mug\nb,Cup\n": `"Mug`} {
		if log := read(t, dataset.Options{Quote: "none", Labels: write(t, content)[0]}, clean); log.Labels[0] != want {
			t.Errorf("%q: got %q", content, log.Labels)
		}
	}
}
