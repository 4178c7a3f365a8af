package rules

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/internal/catalogue"
	"github.com/transducer/transducer/model/internal/vocab"
)

var today = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)

func rulesOf(t testing.TB, header []string, rows ...[]string) *Rules {
	listing := testkit.Must(catalogue.Of(header, rows...))(t)
	items := testkit.Must(vocab.New(listing.IDs, nil, nil))(t)
	return New(testkit.Must(catalogue.Merge(nil, nil, listing, nil, items))(t), items.IDs)
}

func shop(t testing.TB) *Rules {
	return rulesOf(t, strings.Split("id,In Stock,price,brand,tags,title,added,category_id,size.width,embedding,sale_price,type", ","),
		[]string{"a", "yes", "5", "Acme", "gift|wood", "Oak spoon", "2024-02-20", "7", "3", "[0.5,1]", "", "x"},
		[]string{"b", "no", "25.5", "Bolt", "gift", "Steel whisk", "2023-01-01", "8", "9", "[-0.5,1]", "", "y"},
		[]string{"c", "yes", "19", "Bolt", "steel|7", "Steel pan", "2024-01-31", "7", "", "", "", "x"},
		[]string{"d", "", "", "", "", "", "", "", "", "", "", ""})
}

func TestExpressions(t *testing.T) {
	r := shop(t)
	for text, want := range map[string]string{
		"in_stock && price < 20 && 'gift' in tags": "a", "!in_stock": "bd", "in_stock == false": "b", "inStock == 1": "ac", "in_stock == 'yes'": "ac",
		"price >= 19 or brand == 'Acme'": "abc", "not (price < 20)": "bd", "price != 5": "bcd", "price": "abc", "5 < price <= 19": "c",
		"price == nil": "d", "tags != nil": "abc", "(price ?? 0) < 6": "ad", "(in_stock ?? true)": "acd", "price in [5, 25.5, -1]": "ab", "price == '5'": "a",
		"brand in ['Bolt', 'Z']": "bc", "brand not in ['Bolt']": "ad", "brand != 'Bolt'": "ad", "'Acme' in brand": "a", "lower(brand) == 'acme'": "a",
		"category_id == 7": "ac", "category_id in [8]": "b", "7 in tags": "c", "tags contains 'gift'": "ab", "tags == 'gift'": "ab", "tags != 'gift'": "cd",
		"'gift' not in tags": "cd", "any(tags, # in ['wood', 'steel'])": "ac", "len(tags) == 2": "ac", "none(tags, # startsWith 'g')": "cd",
		"title contains 'Steel'": "bc", "title matches '(?i)^oak'": "a", "id in ['a', 'd']": "ad", "id != 'a'": "bcd", "type == 'x'": "ac",
		"added >= '2024-01-31'": "ac", "added > now() - duration('14d')": "a", "now() - added > duration('240h')": "bc", "added < date('2024-01-01')": "b",
		"size.width * 2 > price": "a", "embedding[0] > 0": "a", "embedding == nil": "cd", "in_stock ? price < 10 : price > 10": "ab",
		"sale_price < 10": "", "(sale_price ?? price) < 10": "a", "sale_price == 'x' || !sale_price": "abcd", "true": "abcd", "false": "",
	} {
		set, err := r.Select(text, today)
		got := ""
		for _, item := range set.Items() {
			got += r.ids[item]
		}
		if err != nil || got != want {
			t.Errorf("%s selects %q, want %q: %v", text, got, want, err)
		}
	}
}

func TestWrongExpressionsSayWhereAndWhy(t *testing.T) {
	r := shop(t)
	for text, want := range map[string]string{
		"in_stock && prise < 20": `character 13: there is no column "prise"; the columns are In_Stock (boolean), price (number)`,
		"price = 20":             "character 7", "price <": "character 7", "brand": "a condition is needed", "brand > 3": "compares a text with a number",
		"price == 'cheap'": "cannot be compared with a number", "price in ['x']": "cannot be compared", "added > 2020": "such as '2024-01-31'",
		"tags in ['a']": "any(tags", "'Oak' in title": "contains", "tags[0] == 'a'": "only a vector", "title matches brand": "pattern in quotes",
		"title matches '('": "missing closing", "title matches '(abcdef){1000}'": "the limit is 2000", "int(price) % 0 == 1": "fails on the item",
		"$env != nil": "no column", "len(1..1000000) > 0": "operator ..", "repeat('a', 9) == ''": `no function "repeat"`, "title.Len() > 0": "no function",
		"let x = 1; x == 1": "cannot use", "any(tags, any(tags, true))": "inside another", "{a: 1}.a == 1": "only a vector", "brand in [title]": "a list may hold",
		strings.Repeat(" ", MaxLength) + "true": "the limit is 4096", strings.Repeat("1+", 900) + "1 > 0": "nodes", strings.Repeat("(", 4000): "character",
	} {
		if _, err := r.Select(text, today); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gives %v, want %q", text, err, want)
		}
	}
	if _, err := New(nil, []string{"a"}).Select("price < 1", today); err == nil || !strings.Contains(err.Error(), "no catalogue") {
		t.Errorf("without a catalogue: %v", err)
	}
}

func TestACostlyExpressionIsRefusedBeforeItRuns(t *testing.T) {
	var rows [][]string
	for i := range 2000 {
		rows = append(rows, []string{fmt.Sprint(i), strings.Repeat("long words ", 50)})
	}
	r := rulesOf(t, []string{"id", "description"}, rows...)
	if _, err := r.Select("description matches '[a-z ]{500}x'", today); err == nil || !strings.Contains(err.Error(), "steps") || r.tests.entries.Len() > 0 {
		t.Errorf("got %v", err)
	}
}

func TestRandomExpressionsEqualALoop(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	type item struct {
		price, weight float64
		brand         string
		tags          []string
	}
	items, rows := make([]item, 333), [][]string{}
	for i := range items {
		it := item{float64(random.IntN(30)), float64(random.IntN(30)), []string{"", "a", "b", "c"}[random.IntN(4)], []string{"x", "y", "z"}[random.IntN(4):]}
		cells := []string{fmt.Sprint(i), fmt.Sprint(it.price), fmt.Sprint(it.weight), it.brand, strings.Join(it.tags, "|")}
		if random.IntN(5) == 0 {
			it.price, cells[1] = math.NaN(), ""
		}
		items[i], rows = it, append(rows, cells)
	}
	r := rulesOf(t, []string{"id", "price", "weight", "brand", "tags"}, rows...)
	var draw func(depth int) (string, func(item) bool)
	draw = func(depth int) (string, func(item) bool) {
		limit, brand, tag := float64(random.IntN(3000))/100, string(rune('a'+random.IntN(4))), string(rune('w'+random.IntN(4)))
		switch random.IntN(4 + 4*min(depth, 1)) {
		case 0:
			return fmt.Sprint("price < ", limit), func(it item) bool { return it.price < limit }
		case 1:
			return fmt.Sprint("price + weight >= ", limit), func(it item) bool { return it.price+it.weight >= limit }
		case 2:
			return fmt.Sprintf("brand != %q", brand), func(it item) bool { return it.brand != brand }
		case 3:
			return fmt.Sprintf("%q in tags", tag), func(it item) bool { return slices.Contains(it.tags, tag) }
		}
		a, isA := draw(depth - 1)
		b, isB := draw(depth - 1)
		switch random.IntN(4) {
		case 0:
			return "!(" + a + ")", func(it item) bool { return !isA(it) }
		case 1:
			return "(" + a + ") && (" + b + ")", func(it item) bool { return isA(it) && isB(it) }
		case 2:
			return "(" + a + ") == (" + b + ")", func(it item) bool { return isA(it) == isB(it) }
		}
		return "(" + a + ") or (" + b + ")", func(it item) bool { return isA(it) || isB(it) }
	}
	for range 1500 {
		text, holds := draw(3)
		var want []int32
		for i, it := range items {
			if holds(it) {
				want = append(want, int32(i))
			}
		}
		if got := testkit.Must(r.Select(text, today))(t).Items(); !slices.Equal(got, want) {
			t.Fatalf("%s selects %v, want %v", text, got, want)
		}
	}
	if cached := r.tests.entries.Len(); cached != mostSets {
		t.Errorf("the cache has %d sets, and should have filled up at %d", cached, mostSets)
	}
}

func FuzzSelect(f *testing.F) {
	for _, seed := range []string{"in_stock && price < 20", "any(tags, # == 'gift') ? added > now() : (brand ?? 'x') in ['x']", "min(tags) > max()", "count(tags) > 0", "nil ?? nil"} {
		f.Add(seed)
	}
	r := shop(f)
	f.Fuzz(func(t *testing.T, text string) {
		if set, err := r.Select(text, today); err == nil && (len(set) != 1 || set[0] >= 1<<4) {
			t.Errorf("%s selects %b", text, set)
		}
	})
}
