package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/mask"
)

// listed reads a list as a kernel does.
func listed[T any](words []int32, offset, count int32) []T {
	return number.View[T](slices.Clone(words[offset:]))[:count]
}

// asEntries gives the tiles of keys of a whole sequence, each with a single tile that it meets or is full in.
func (w whole) asEntries() (entries []entry) {
	for key := range number.CeilDiv(int(w.keys), Tile) {
		e := entry{tile: tileOf(key, int(w.keys), int(w.keyRow), 0), sequence: w.sequence, otherRow: w.queryRow, otherCount: w.queries, otherPosition: w.position}
		for query := range int32(MostWholeTiles) {
			bit := uint64(1) << (MostWholeTiles*key + int(query))
			if w.met&bit != 0 {
				e.meet(run{query, query + 1})
			}
			if w.full&bit != 0 {
				e.full = run{query, query + 1}
			}
		}
		entries = append(entries, e)
	}
	return entries
}

// Each row must be written once, by one of the two kernels, and a whole sequence must meet all that is seen.
func TestWholesAndTheRestShareOutTheRows(t *testing.T) {
	random, withBoth := rand.New(rand.NewPCG(5, 5)), 0
	for range 1000 {
		c, batch := randomBatch(random)
		if !HasWholes(c) {
			continue
		}
		words, err := Append(nil, c, batch)
		if err != nil {
			t.Fatal(err)
		}
		written := [2][]int{make([]int, c.Queries), make([]int, c.Keys)}
		write := func(side int, row, rows int32) {
			for i := range rows {
				written[side][row+i]++
			}
		}
		first, rest := listed[header](words, 0, 1)[0], listed[header](words, int32(Rest.Offset()), 1)[0]
		for _, w := range listed[whole](words, first.wholeOffset, first.wholeCount) {
			write(0, w.queryRow, w.queries)
			write(1, w.keyRow, w.keys)
			if s := mask.Of(&batch, int(w.sequence)); w.sequence > 0 || w.met != 0 || int(w.keyRow) < s.Keys.Used {
				for _, e := range w.asEntries() {
					checkEntry(t, &e, true, c, &batch)
				}
			}
		}
		for side, list := range rest.lists[singles] {
			for _, e := range listed[entry](words[Rest.Offset():], list.entries, list.count) {
				write(side, e.tile.row, Tile-e.tile.pad)
			}
		}
		if slices.ContainsFunc(slices.Concat(written[:]...), func(times int) bool { return times != 1 }) {
			t.Fatalf("%+v: rows are written %v times", c, written)
		}
		if first.wholeCount > 0 && rest.lists[singles][1].count > 0 {
			withBoth++
		}
	}
	if withBoth < 5 {
		t.Errorf("only %d batches had work for both kernels", withBoth)
	}
}

func TestALongSequenceIsWholeOnlyAmongMany(t *testing.T) {
	for others, want := range map[int]int32{100: 100, 5000: 5001} {
		batch := kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, MostWholeTiles * Tile}}, Mask: kernels.Mask{Causal: true}}
		for i := range others {
			batch.Queries.Offsets = append(batch.Queries.Offsets, batch.Queries.Offsets[i+1]+50)
		}
		rows := int(batch.Queries.Offsets[others+1])
		words, err := Append(nil, kernels.Capacity{Sequences: others + 1, Queries: rows, Keys: rows, Backward: true}, batch)
		if err != nil {
			t.Fatal(err)
		}
		if got := listed[header](words, 0, 1)[0].wholeCount; got != want {
			t.Errorf("beside %d short sequences, %d are whole, want %d", others, got, want)
		}
	}
}

func TestBoundedSequencesLeaveNoRest(t *testing.T) {
	random, bounded := rand.New(rand.NewPCG(6, 6)), 0
	for range 1000 {
		c, batch := randomBatch(random)
		if !HasWholes(c) {
			continue
		}
		if !LeavesRest(c) {
			t.Fatalf("%+v has no bounds, and leaves no rest", c)
		}
		c.Longest, c.LongestQueries = int(slices.Max(batch.Keys.Lengths)), int(slices.Max(batch.Queries.Lengths))
		if LeavesRest(c) {
			continue
		}
		bounded++
		rest := listed[header](testkit.Must(Append(nil, c, batch))(t), int32(Rest.Offset()), 1)[0]
		if lists := rest.lists[singles]; lists[0].count+lists[1].count > 0 {
			t.Fatalf("%+v leaves %+v", c, lists)
		}
	}
	if bounded < 50 {
		t.Errorf("only %d capacities left no rest", bounded)
	}
}
