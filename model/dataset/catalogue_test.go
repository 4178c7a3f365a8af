package dataset_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

// showCatalogue gives a line for each column, with a dash for a value that is omitted.
func showCatalogue(c *dataset.Catalogue) string {
	lines := []string{strings.Join(c.Items, "/")}
	for _, a := range c.Columns {
		values := make([]string, len(c.Items))
		for row := range values {
			switch {
			case row < len(a.Omitted) && a.Omitted[row]:
				values[row] = "-"
			case row < len(a.Vectors) && a.Vectors[row] != nil:
				values[row] = fmt.Sprint("v", a.Vectors[row])
			case row < len(a.Lists) && a.Lists[row] != nil:
				values[row] = fmt.Sprint(a.Lists[row])
			case row < len(a.Cells):
				values[row] = a.Cells[row]
			}
		}
		lines = append(lines, a.Name+": "+strings.Join(values, "/"))
	}
	return strings.Join(lines, "; ")
}

func TestEveryFormatGivesTheSameCatalogue(t *testing.T) {
	const want = "007/b; title: [REC]/Pan, big; tags: [x y z]/; added: 2024-01-31/2024-02-01T10:00:00Z; v: v[0.5 -1]/"
	const csv = "sku,title,tags,added,v\n007,[REC],\"['x', 'y z']\",2024-01-31,[ 0.5 -1. ]\nb,\"Pan, big\",[],2024-02-01 10:00:00,\n"
	type row struct {
		ID    string    `parquet:"item_id"`
		Title string    `parquet:"title"`
		Tags  []string  `parquet:"tags,list"`
		Added time.Time `parquet:"added,timestamp"`
		V     []float32 `parquet:"v,list"`
	}
	day := time.Date(2024, 1, 31, 0, 0, 0, 0, time.UTC)
	for name, content := range map[string]string{
		"csv":         csv,
		"gzip":        gzipped(t, csv),
		"spreadsheet": "\ufeffProducts;;;;;\r\n;title;ID;tags;added;v\r\n0;[REC];007;{x,\"y z\"};31/01/2024;[0.5,-1]\r\n;;;;;\r\n1;Pan, big;b;;01/02/2024 10:00;\r\n",
		"jsonl": `{"id":"007","title":"[REC]","tags":["x","y z"],"added":"2024-01-31","v":[0.5,-1]}` + "\n" +
			`{"title":"Pan, big","id":"b","tags":[],"added":"2024-02-01T11:00:00+01:00","v":null}`,
		"parquet": parquetOf(t, []row{{"007", "[REC]", []string{"x", "y z"}, day, []float32{0.5, -1}}, {"b", "Pan, big", nil, day.Add(34 * time.Hour), nil}}),
	} {
		if c, err := dataset.ReadCatalogue(t.Context(), write(t, content), dataset.Options{}); err != nil || showCatalogue(c) != want {
			t.Errorf("%s: got %v and %v", name, c, err)
		}
	}
}

func TestCataloguesAsTheyCome(t *testing.T) {
	rare := strings.Repeat("\n", 5000) + `{"id":2,"size":{"width":3}}`
	for _, c := range []reading{
		{content: "1::Mis\xe9rables, Les (1995)::Drama|War\n2::Up::\n", want: "1/2; title: Misérables, Les (1995)/Up; genres: Drama|War/"},
		{content: "code,type,price\nA1,product,3\nB2,service,4\n", want: "A1/B2; type: product/service; price: 3/4"},
		{content: "1,Spoon,3\n2,Pan,4\n", want: "1/2; title: Spoon/Pan; column3: 3/4"},
		{content: "id,title,stock\n1,Pan,3\nTotal,,3\n", want: "1; title: Pan; stock: 3"},
		{content: "item_id\na b\nc\n", want: "a b/c"},
		{content: "Product Name,Product ID\nOak spoon,1\n", want: "1; Product Name: Oak spoon"},
		{content: "item_id:token\tclass:token_seq\n1\tDrama\n", want: "1; class: Drama"},
		{content: `{"id":1,"stock":3}` + rare, want: "1/2; stock: 3/-; size.width: -/3"},
		{content: "id,day\n1,03/04/2024\n", want: "1; day: 03/04/2024"},
		{"id,day\n1,03/04/2024\n", dataset.Options{DateOrder: "mdy"}, "1; day: 2024-03-04"},
		{"sku,ref,price\ns,r,NaN\n", dataset.Options{Item: "Ref", Missing: []string{"NaN"}}, "r; sku: s; price: "},
		{"sku,ref\ns,r\n", dataset.Options{CatalogueItem: "ref"}, "r; sku: s"},
	} {
		if got, err := dataset.ReadCatalogue(t.Context(), write(t, c.content), c.options); err != nil || showCatalogue(got) != c.want {
			t.Errorf("%.60q: got %v and %v, want %s", c.content, got, err, c.want)
		}
	}
	for content, want := range map[string]string{
		"":                                  "lists no items",
		"id,title\n":                        "lists no items",
		"id,title\n1,a\n2,b,c\n":            "line 3: 3 cells",
		"id,title\n1,caf\xe9\n":             `line 2: column "title": "caf\xe9" is not UTF-8`,
		"id,v\n1,[0.1 0.2 ... 0.9]\n":       "line 2: column \"v\": the list \"[0.1 0.2 ... 0.9]\" was cut short",
		"code,colour\nspoon,red\npan,black": "could be a header or an item",
		`{"code":1}`:                        "Options.CatalogueItem",
	} {
		_, err := dataset.ReadCatalogue(t.Context(), write(t, content), dataset.Options{})
		testkit.Fails(t, err, want)
	}
}

func TestAFolderIsOneCatalogue(t *testing.T) {
	folder := t.TempDir()
	for name, content := range map[string]string{"kind=pan/a.csv": "id,price\n1,5\n2,\n", "kind=pot/b.jsonl": "\n" + `{"id":3,"stock":1}`, "kind=pot/_SUCCESS": ""} {
		testkit.Check(t, os.MkdirAll(filepath.Join(folder, filepath.Dir(name)), 0o700))
		testkit.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	c := testkit.Must(dataset.ReadCatalogue(t.Context(), []string{folder}, dataset.Options{}))(t)
	if got := showCatalogue(c); got != "1/2/3; price: 5//-; kind: pan/pan/pot; stock: -/-/1" || !strings.HasSuffix(c.Place(1), "a.csv: line 3") || !strings.HasSuffix(c.Place(2), "b.jsonl: line 2") {
		t.Errorf("got %s, from %s and %s", got, c.Place(1), c.Place(2))
	}
}

func TestLabelsInAnyFormat(t *testing.T) {
	type row struct{ ID, Name string }
	for _, labels := range []string{`{"id":"b"}` + "\n" + `{"id":"a","name":"Mug"}`, parquetOf(t, []row{{"a", "Mug"}})} {
		if log := read(t, dataset.Options{Labels: write(t, labels)[0]}, "user,item\nu,a\nu,b\n"); strings.Join(log.Labels, "/") != "Mug/" {
			t.Errorf("got %q", log.Labels)
		}
	}
}
