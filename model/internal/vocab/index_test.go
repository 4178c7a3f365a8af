package vocab

import (
	"math/rand/v2"
	"testing"
)

// Ids of two letters differ as little as ids can, at every length around those that pack differently.
func TestIndexAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() string {
		id := make([]byte, random.IntN(shortID+4))
		for i := range id {
			id[i] = "\x00\xff"[random.IntN(2)]
		}
		return string(id)
	}
	for _, count := range []int{1, 2, 30, 10_000} {
		var ids []string
		want := map[string]int32{}
		for len(ids) < count {
			id := draw()
			if _, known := want[id]; !known && id != "" {
				want[id], ids = int32(len(ids)), append(ids, id)
			}
		}
		x, repeated := newIndex(ids)
		if _, again := newIndex(append(ids[:count:count], ids[count/2])); repeated != "" || again != ids[count/2] {
			t.Fatalf("%q is said to repeat, and %q when one does", repeated, again)
		}
		asked, found := make([]string, 20_001), make([]int32, 20_001)
		for i := range asked {
			asked[i] = draw()
		}
		x.findEach(found, func(i int) string { return asked[i] })
		for i, id := range asked {
			wantItem, wantKnown := want[id]
			if all := x.findEach(make([]int32, 2), func(place int) string { return []string{id, ids[0]}[place] }); all != wantKnown {
				t.Fatalf("a list with %q is said to be all known: %v", id, all)
			}
			if item, known := x.find(id); item != wantItem || known != wantKnown || known && found[i] != item || !known && found[i] != -1 {
				t.Fatalf("%q gives %d, %v alone and %d in a list, want %d, %v", id, item, known, found[i], wantItem, wantKnown)
			}
		}
	}
}
