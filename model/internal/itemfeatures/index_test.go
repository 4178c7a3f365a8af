package itemfeatures

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/model/internal/catalogue"
)

func titles(t testing.TB, items, words int) *catalogue.Table {
	random, cells := rand.New(rand.NewPCG(4, 5)), make([]string, items)
	for item := range cells {
		for range random.IntN(6) {
			cells[item] += fmt.Sprint(" w", random.IntN(1+random.IntN(words)))
		}
	}
	return tableOf(t, catalogue.Text, cells...)
}

// cosines returns each item's with a history whose events are all of different visits, by plain loops.
func cosines(s *Schema, table *catalogue.Table, history []int32) (all []float64) {
	r := s.readers(table)[0]
	vectorOf := func(item int) []float64 {
		vector, length := make([]float64, s.Len()), 1.0
		for _, t := range r.tokens(item) {
			if row, known := s.rows[t.key]; known {
				vector[row], length = float64(s.rarity[row]), math.Hypot(length, float64(s.rarity[row]))
			}
		}
		for i := range vector {
			vector[i] /= length
		}
		return vector
	}
	profile, length := make([]float64, s.Len()), 1e-30
	for event, item := range history {
		for i, value := range vectorOf(int(item)) {
			profile[i] += value / math.Sqrt(float64(len(history)-event))
		}
	}
	for _, value := range profile {
		length = math.Hypot(length, value)
	}
	for item := range table.Len() {
		dot := 0.0
		for i, value := range vectorOf(item) {
			dot += value * profile[i] / length
		}
		all = append(all, dot)
	}
	return all
}

func TestMatchesAreTheBestCosines(t *testing.T) {
	for _, items := range []int{300, 3000} { // with fewer matches than are kept, and with more
		table, random := titles(t, items, 40), rand.New(rand.NewPCG(6, 7))
		s, indexed := (*Schema)(nil).Grow(table, first(100)), first(items)[100:]
		x := s.NewIndex(table, Group{indexed, 1}, Group{first(20), 0.5})
		for events := range 8 {
			var history []int32
			for range events {
				history = append(history, random.Int32N(150))
			}
			found, likenesses := x.Matches(history, nil)
			want, cut := cosines(s, table, history), 0.0
			if len(found) > 0 && found[0] >= 100 {
				cut = want[found[0]] - float64(likenesses[0])
			}
			if len(found) > mostMatching+20 || cut > 1e-5 && len(found) < mostMatching/2 {
				t.Fatalf("%d items match, above %v", len(found), cut)
			}
			for item, cosine := range want {
				got := 0.0
				if i := slices.Index(found, int32(item)); i >= 0 {
					got = float64(likenesses[i])
				}
				likeness := max(cosine-cut, 0)
				if item >= 20 && item < 100 || slices.Contains(history, int32(item)) {
					likeness = 0
				} else if item < 20 {
					likeness = cosine / 2
				}
				if math.Abs(got-likeness) > 1e-5 {
					t.Fatalf("of %d items after %v, item %d has the likeness %v, want %v", items, history, item, got, likeness)
				}
			}
		}
	}
}

func TestACommonWordGivesWayToARareOne(t *testing.T) {
	cells := slices.Repeat([]string{"shirt"}, 2*mostEntries)
	cells[0], cells[77] = "shirt paisley", "paisley shirt"
	table := tableOf(t, catalogue.Text, cells...)
	x := (*Schema)(nil).Grow(table, first(1)).NewIndex(table, Group{first(len(cells))[1:], 1})
	if found, likenesses := x.Matches([]int32{0}, []int64{5}); !slices.Equal(found, []int32{77}) || likenesses[0] < 0.9 {
		t.Errorf("got %v with %v", found, likenesses)
	}
}

func BenchmarkMatches(b *testing.B) {
	for _, items := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint(items), func(b *testing.B) {
			table, history := titles(b, items, 20_000), first(100)
			x := (*Schema)(nil).Grow(table, first(items/2)).NewIndex(table, Group{first(items)[items/2:], 1}, Group{first(256), 0.5})
			for b.Loop() {
				x.Matches(history, nil)
			}
		})
	}
}
