package itemfeatures

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/internal/catalogue"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// tableOf has one learnt column, and an item for each cell.
func tableOf(t testing.TB, kind catalogue.Kind, cells ...string) *catalogue.Table {
	listing := &catalogue.Listing{Columns: []catalogue.Attribute{{Name: "x", Cells: cells}}}
	for item := range cells {
		listing.IDs = append(listing.IDs, fmt.Sprint(item))
	}
	return testkit.Must(catalogue.Merge(nil, nil, listing, []string{"x:" + string(kind)}, testkit.Must(vocab.New(listing.IDs, nil, nil))(t)))(t)
}

func first(items int) (list []int32) {
	for item := range int32(items) {
		list = append(list, item)
	}
	return list
}

// dense returns an item's weight for each feature.
func dense(s *Schema, table *catalogue.Table, item int32) []float64 {
	bags, weights := s.Bags(table, []int32{item}), make([]float64, s.Len())
	for at, feature := range bags.Features {
		weights[feature] += float64(bags.Weights[at])
	}
	return weights
}

func distance(s *Schema, table *catalogue.Table, a, b int32) (length float64) {
	other := dense(s, table, b)
	for i, weight := range dense(s, table, a) {
		length = math.Hypot(length, weight-other[i])
	}
	return length
}

func TestWordsInAnyScript(t *testing.T) {
	for text, want := range map[string]string{
		"Fantômas - À l'ombre (1913)": "fantomas a l ombre 1913",
		"STRASSE, Straße":             "strasse strasse",
		"ЁЛКА ёлка; ΟΔΟΣ οδός":        "елка елка οδοσ οδοσ",
		"Ｔシャツ ｺｰﾋｰ":                   "t シャ ャツ コー ーヒ ヒー",
		"红色连衣裙XL":                     "红 红色 色 色连 连 连衣 衣 衣裙 裙 xl",
		"운동화를 옷":                      "운동 동화 화를 옷",
		"हिन्दी किताब":                "हिन्दी किताब",
		"\xff🎁 --":                    "",
	} {
		if got := strings.Join(slices.Collect(words(text)), " "); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestUnknownAndMissingValues(t *testing.T) {
	for _, kind := range []catalogue.Kind{catalogue.Category, catalogue.Tags, catalogue.Text} {
		table := tableOf(t, kind, "red", "RED", "green", "alone", "" /* untrained from here */, "green", "unseen", "unseen", "---")
		s := (*Schema)(nil).Grow(table, first(5))
		same := func(a, b int32) bool { return distance(s, table, a, b) == 0 }
		if s.Len() != 3 || !same(0, 1) || !same(2, 5) || !same(3, 6) || !same(3, 8) || same(0, 2) || same(0, 3) {
			t.Errorf("%s: %d features, and the bags %v", kind, s.Len(), s.Bags(table, first(9)))
		}
		for item := range int32(9) {
			if got := distance(s, table, item, -1); s.Describes(table, int(item)) != (item != 4) || math.Abs(got-map[bool]float64{true: 1}[item != 4]) > 1e-6 {
				t.Errorf("%s: item %d has the length %v", kind, item, got)
			}
		}
		grown := s.Grow(table, first(7))
		if grown.Len() != 4 || !slices.Equal(grown.keys[:3], s.keys) || distance(grown, table, 3, 7) == 0 || !reflect.DeepEqual(grown.Grow(table, first(7)), grown) {
			t.Errorf("%s: %v grows to %v", kind, s.keys, grown.keys)
		}
	}
	if s := (*Schema)(nil).Grow(tableOf(t, catalogue.Text, "", "untrained"), first(1)); s != nil {
		t.Errorf("a column that no trained item has gives %+v", s)
	}
}

func TestNumbersKeepTheirOrderInAnyUnit(t *testing.T) {
	var cents, huge []string
	for i := range 200 {
		cents, huge = append(cents, fmt.Sprint(i*i)), append(huge, fmt.Sprint(float64(i*i)*1e30))
	}
	a, b := tableOf(t, catalogue.Number, cents...), tableOf(t, catalogue.Number, huge...)
	s, other := (*Schema)(nil).Grow(a, first(190)), (*Schema)(nil).Grow(b, first(190))
	if near, far := distance(s, a, 100, 103), distance(s, a, 100, 160); !(near > 0 && near < far/3) || distance(s, a, 189, 199) != 0 {
		t.Errorf("near values are %v apart, and far ones %v", near, far)
	}
	for item := range int32(200) {
		if !slices.EqualFunc(dense(s, a, item), dense(other, b, item), func(x, y float64) bool { return math.Abs(x-y) < 1e-5 }) {
			t.Fatalf("item %d depends on the unit", item)
		}
	}
	constant := tableOf(t, catalogue.Number, "3", "3", "9")
	if s := (*Schema)(nil).Grow(constant, first(2)); distance(s, constant, 0, 2) != 0 || !(distance(s, constant, 0, -1) > 0.5) {
		t.Errorf("a constant column gives %v", s.Bags(constant, first(3)))
	}
}

// clustered has vectors round four centres, far from the origin, and last an outlier.
func clustered(t *testing.T, items, dim int) *catalogue.Table {
	random, cells := rand.New(rand.NewPCG(1, 2)), []string{}
	for item := range items + 1 {
		centre, values := rand.New(rand.NewPCG(uint64(item%4), 0)), []string{}
		for range dim {
			values = append(values, fmt.Sprint(float32((50+centre.NormFloat64()+0.05*random.NormFloat64())*math.Pow(1e30, float64(item/items)))))
		}
		cells = append(cells, "["+strings.Join(values, ",")+"]")
	}
	return tableOf(t, catalogue.Vector, cells...)
}

func TestVectorsKeepTheirNeighbours(t *testing.T) {
	for _, dim := range []int{3, 200} {
		table := clustered(t, 120, dim)
		s := (*Schema)(nil).Grow(table, first(100))
		if s.Len() != 1+min(dim, mostComponents) {
			t.Errorf("%d columns give %d features", dim, s.Len())
		}
		if near, far := distance(s, table, 110, 2), distance(s, table, 110, 3); !(near < far/2 && far < 3) || !(distance(s, table, 120, -1) < longestProjection+1) {
			t.Errorf("in %d columns, near vectors are %v apart, and far ones %v", dim, near, far)
		}
	}
	constant := tableOf(t, catalogue.Vector, "[0.1,2]", "[0.1,2]", "[0.1,2]", "[5,5]")
	if s := (*Schema)(nil).Grow(constant, first(3)); s.Len() != 1 || distance(s, constant, 3, -1) != 0.5 {
		t.Errorf("a constant column gives %v", s.Bags(constant, first(4)))
	}
}

func TestAFileKeepsTheSchema(t *testing.T) {
	tables := []*catalogue.Table{clustered(t, 20, 5), tableOf(t, catalogue.Number, "1", "2.5", "7"), tableOf(t, catalogue.Text, "a b", "b c", "c"), tableOf(t, catalogue.Boolean, "true", "true", "false")}
	for i, table := range tables {
		s, file := (*Schema)(nil).Grow(table, first(3)), &weights.File{Metadata: map[string]string{}, Tensors: map[string]weights.Tensor{}}
		testkit.Check(t, s.Store(file))
		if got := testkit.Must(Load(file, table))(t); !reflect.DeepEqual(got, s) {
			t.Errorf("got %+v, want %+v", got, s)
		}
		if _, err := Load(file, tables[(i+1)%len(tables)]); err == nil {
			t.Errorf("schema %d loads beside another catalogue", i)
		}
		delete(file.Tensors, keysName)
		if _, err := Load(file, table); err == nil {
			t.Errorf("schema %d loads without its keys", i)
		}
	}
}

// Files hold these, so a change would silently give stored models other features.
func TestKeysNeverChange(t *testing.T) {
	s := (*Schema)(nil).Grow(tableOf(t, catalogue.Text, "Café", "cafe"), first(2))
	if want := []int64{-543343024264753818, 4729475842726426931}; !slices.Equal(s.keys, want) {
		t.Errorf("got %d, want %d", s.keys, want)
	}
}
