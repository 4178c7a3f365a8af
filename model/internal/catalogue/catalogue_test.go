package catalogue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// columnOf makes a listing of one column, whose items are numbered from 1.
func columnOf(name string, cells ...string) *Listing {
	l := &Listing{Columns: []Attribute{{Name: name, Cells: cells}}}
	for row := range cells {
		l.IDs = append(l.IDs, fmt.Sprint(row+1))
	}
	return l
}

func typed(t *testing.T, l *Listing, features ...string) (*Table, error) {
	return Merge(nil, nil, l, features, testkit.Must(vocab.New(l.IDs, nil, nil))(t))
}

// cells spells a column's values.
func cells(c *Column) (cells []string) {
	a := c.attribute()
	for row := range c.len() {
		list := a.list(row)
		if c.Kind == Tags {
			slices.Sort(list)
		}
		cells = append(cells, a.cell(row)+strings.Join(list, "+"))
	}
	return cells
}

func TestKindsAndValues(t *testing.T) {
	for _, c := range []struct{ name, cells, want string }{
		{"price", "5/19.99//-1e2", "number learnt 5/19.99//-100"},
		{"price", "1,299.50/$5/12 USD/N.A", "category learnt 1,299.50/$5/12 USD/N.A"},
		{"price", "1,299.50/$5/12 USD/NULL", "number learnt 1299.5/5/12/"},
		{"price", "1.299,50/12,5 €/1.000/NA", "number learnt 1299.5/12.5/1000/"},
		{"stock", "3/0/12", "number 3/0/12"},
		{"inStock", "TRUE/no/1/", "boolean 1/0/1/"},
		{"organic", "Y/N/Y", "boolean learnt 1/0/1"},
		{"availability", "in stock/sold out/in stock", "category in stock/sold out/in stock"},
		{"average_rating", "4.5/3/5", "number 4.5/3/5"},
		{"category_id", "7/8/7", "category learnt 7/8/7"},
		{"category_id", "7.0/8.0//7.0", "category learnt 7/8//7"},
		{"area", "020/113/020", "category learnt 020/113/020"},
		{"region", "NA/EU/NA", "category learnt NA/EU/NA"},
		{"brand", "Acme, Inc./Bolt/Acme, Inc.", "category learnt Acme, Inc./Bolt/Acme, Inc."},
		{"brand", "Acme/Acme/Acme", "category Acme/Acme/Acme"},
		{"kinds", "b|a|b/a/(no genres listed)", "tags learnt a+b/a/"},
		{"styles", "a, b/a/b/b, c/c", "tags learnt a+b/a/b/b+c/c"},
		{"category_ids", "1,2/3/1", "tags learnt 1+2/3/1"},
		{"title", "1984/Matrix, The/Up", "text learnt 1984/Matrix, The/Up"},
		{"blurb", "a fine oak spoon/a whisk of steel/the pan for you", "text learnt a fine oak spoon/a whisk of steel/the pan for you"},
		{"image", "a.jpg/b.jpg/a.jpg", "category a.jpg/b.jpg/a.jpg"},
		{"file", "www.a.com/www.b.com/www.a.com", "category www.a.com/www.b.com/www.a.com"},
		{"added", "2024-01-31/2024-02-01T10:00:00+01:00/", "date 2024-01-31T00:00:00Z/2024-02-01T09:00:00Z/"},
		{"created_at", "1706659200000/1706659201000", "date 2024-01-31T00:00:00Z/2024-01-31T00:00:01Z"},
		{"added", "45322/45322.5", "date 2024-01-31T00:00:00Z/2024-01-31T12:00:00Z"},
		{"clip", "[0.5,1]//[0,-2]", "vector learnt 0.5+1//0+-2"},
		{"embedding", "1 0/0 1", "vector learnt 1+0/0+1"},
		{"notes", "//", "category //"},
	} {
		column := testkit.Must(typed(t, columnOf(c.name, strings.Split(c.cells, "/")...)))(t).Columns[0]
		if got := string(column.Kind) + map[bool]string{true: " learnt"}[column.Learnt] + " " + strings.Join(cells(column), "/"); got != c.want {
			t.Errorf("%s %s gives %q, want %q", c.name, c.cells, got, c.want)
		}
	}
}

func TestFeaturesOverrideWhatIsInferred(t *testing.T) {
	l := testkit.Must(Of([]string{"id", "year", "stock", "brand"}, []string{"a", "1999", "3", "x"}, []string{"b", "2001", "0", "y"}))(t)
	for features, want := range map[string]string{
		"none": "number number category", "Stock": "number number! category", "year:category,brand": "category! number category!",
		"year:category:rules": "category number category!", "brand:rules": "number! number category",
	} {
		var got []string
		for _, c := range testkit.Must(typed(t, l, strings.Split(features, ",")...))(t).Columns {
			got = append(got, string(c.Kind)+map[bool]string{true: "!"}[c.Learnt])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %v, want %s", features, got, want)
		}
	}
	for features, want := range map[string]string{
		"colour": `no such column among "year", "stock", "brand"`, "year:int": "the kinds are category tags", "year,YEAR": "twice", "brand:number": `row 1: column "brand": "x" is not a number`,
	} {
		_, err := typed(t, l, strings.Split(features, ",")...)
		testkit.Fails(t, err, want)
	}
}

func TestBadValuesNameTheirRow(t *testing.T) {
	for want, l := range map[string]*Listing{
		`row 2: column "v": the vector has 1 numbers, and the others have 2`: columnOf("v", "[0.5,1]", "[0.5]", "[1,2]"),
		`row 3: column "v": the vector has a NaN`:                            columnOf("v", "[0.5,1]", "[1,2]", "[NaN,2]"),
		`row 2: column "embedding": the vector has a NaN`:                    columnOf("embedding", "[0.5,1]", "[1,1e99]"),
		`row 2: column "embedding": "[1,x]" is not a list of numbers`:        columnOf("embedding", "[0.5,1]", "[1,x]", "[1,2]"),
		`row 2: column "price": "NaN" is not a finite number`:                columnOf("price", "1.5", "NaN"),
		`row 1: column "price": "-inf" is not a finite number`:               columnOf("price", "-inf", "2"),
	} {
		_, err := typed(t, l)
		testkit.Fails(t, err, want)
	}
	_, err := Of([]string{"id"}, []string{"a"}, []string{"b"}, []string{"a"})
	testkit.Fails(t, err, `row 3: the item "a" is listed twice, first at row 1`)
	_, err = Of([]string{"id", "In Stock", "in_stock"}, []string{"a", "1", "1"})
	testkit.Fails(t, err, "the same name")
	l := columnOf("price", "1", "2", "3", "4", "ask us")
	if doubts := testkit.Must(typed(t, l))(t).Doubts(l); len(doubts) != 1 || !strings.Contains(doubts[0], `"ask us" at row 5`) {
		t.Errorf("got the doubts %q", doubts)
	}
}

func TestIDsThatDoNotMatchAreRefused(t *testing.T) {
	ids := func(format string, first, end int) (ids []string) {
		for i := first; i < end; i++ {
			ids = append(ids, fmt.Sprintf(format, i))
		}
		return ids
	}
	known := append(ids("%03d", 0, 200), "a0", "a1", "a2")
	old := testkit.Must(typed(t, columnOf("brand", "a", "b")))(t)
	for _, c := range []struct {
		Listing
		old  *Table
		want string
	}{
		{Listing{IDs: ids("%03d", 150, 5000)}, nil, ""},
		{Listing{IDs: append(ids("%03d", 0, 200), "A0", "A1", "A2")}, nil, ""},
		{Listing{IDs: known[:1]}, nil, ""},
		{Listing{IDs: ids("sku%d", 0, 200)}, nil, `it has "sku0", "sku1", "sku2", and they are like "000", "001", "002"`},
		{Listing{IDs: ids("%d", 0, 200)}, old, `100 of the catalogue's ids are spelt otherwise than the log's, such as "0" for "000"`},
		{Listing{IDs: ids("new%d", 0, 9), Columns: []Attribute{{Name: "Brand"}}}, old, ""},
		{Listing{IDs: ids("new%d", 0, 200), Columns: []Attribute{{Name: "brand"}}}, old, "only 0 of the catalogue's 200 ids"},
		{Listing{IDs: ids("new%d", 0, 9), Columns: []Attribute{{Name: "stock"}}}, old, "only 0 of the catalogue's 9 ids"},
		{Listing{IDs: ids("sku%d", 0, 200), Columns: []Attribute{{Name: "brand"}, {Name: "code", Cells: known[:200]}}}, old, `the column "code" has 200 of them`},
	} {
		if err := c.CheckMatch(known, "the log's", c.old); c.want != "" {
			testkit.Fails(t, err, c.want)
		} else if err != nil {
			t.Error(err)
		}
	}
}

func TestAColumnForRulesTakesItsKindOnceItsValuesShowIt(t *testing.T) {
	items := testkit.Must(vocab.New([]string{"1", "2"}, nil, nil))(t)
	for before, want := range map[string]string{"": "7/", "1": "7/1"} {
		old := testkit.Must(typed(t, columnOf("stock", before, before)))(t)
		c := testkit.Must(Merge(old, items, columnOf("Stock", "7"), nil, items))(t).Columns[0]
		if got := strings.Join(cells(c), "/"); c.Kind != Number || got != want {
			t.Errorf("after %q got a %s of %s", before, c.Kind, got)
		}
	}
}

func TestTitlesStayWithTheirColumn(t *testing.T) {
	old, stickers := testkit.Must(typed(t, columnOf("Product Name", "Mug")))(t), columnOf("label", "sale")
	if got := slices.Concat(stickers.Titles(nil), stickers.Titles(old), columnOf("product_name", "Cup").Titles(old)); !slices.Equal(got, []string{"sale", "Cup"}) {
		t.Errorf("got %q", got)
	}
}

// Each update has random rows and columns, and the table goes through a file after it.
func TestUpdatesEqualAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	values := map[Kind][]string{
		Category: {"", "x", "y", "z"}, Tags: {"", "a", "a|b", "b|c"}, Text: {"", "one word", "é"}, Number: {"", "0.1", "-3"},
		Vector: {"", "0.5|1", "2|3"}, Boolean: {"", "0", "1"}, Date: {"", "2024-01-31T00:00:00Z"},
	}
	var table *Table
	var items *vocab.Vocabulary
	want := map[[2]string]string{}
	for range 60 {
		l, features := &Listing{}, []string{}
		for _, item := range random.Perm(30)[:1+random.IntN(8)] {
			l.IDs = append(l.IDs, fmt.Sprint(item))
		}
		for _, i := range random.Perm(len(kinds))[:1+random.IntN(4)] {
			a, choices := Attribute{Name: "my " + string(kinds[i])}, values[kinds[i]]
			for _, id := range l.IDs {
				cell, omitted := choices[random.IntN(len(choices))], random.IntN(5) == 0
				if a.Cells, a.Omitted = append(a.Cells, cell), append(a.Omitted, omitted); !omitted {
					want[[2]string{id, a.Name}] = strings.ReplaceAll(cell, "|", "+")
				}
			}
			l.Columns, features = append(l.Columns, a), append(features, a.Name+":"+string(kinds[i])+":rules")
		}
		grown := testkit.Must(vocab.Grow(items, vocab.Offer{IDs: l.IDs, Wanted: slices.Repeat([]bool{true}, len(l.IDs))}, nil, nil))(t).Vocabulary
		file := &weights.File{Metadata: map[string]string{}, Tensors: map[string]weights.Tensor{}}
		testkit.Check(t, testkit.Must(Merge(table, items, l, features, grown))(t).Store(file))
		table, items = testkit.Must(Load(file, grown.Len()))(t), grown
		for _, c := range table.Columns {
			for item, got := range cells(c) {
				if expected := want[[2]string{items.IDs[item], c.Name}]; got != expected {
					t.Fatalf("item %s has %q in %s, want %q", items.IDs[item], got, c.Name, expected)
				}
			}
		}
		for name, tensor := range file.Tensors {
			if len(tensor.Data) > 0 && !strings.HasSuffix(name, valuesName) {
				file.Tensors[name] = weights.FromInt64([]int64{1 << 40, -1})
				if _, err := Load(file, grown.Len()); err == nil && grown.Len() > 2 {
					t.Fatalf("a damaged %s was loaded", name)
				}
				file.Tensors[name] = tensor
			}
		}
	}
}
