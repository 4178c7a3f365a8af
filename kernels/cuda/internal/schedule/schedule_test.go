package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/mask"
)

func randomSlots(random *rand.Rand, count int) kernels.Slots {
	slots := kernels.Slots{Offsets: []int32{0}}
	for i := range count {
		length := random.Int32N(2 << random.IntN(9))
		slots.Lengths = append(slots.Lengths, length)
		slots.Offsets = append(slots.Offsets, slots.Offsets[i]+length+random.Int32N(2)*random.Int32N(90))
	}
	return slots
}

func randomBatch(random *rand.Rand) (kernels.Capacity, kernels.Batch) {
	count, coin := 1+random.IntN(3), func() bool { return random.IntN(2) == 0 }
	batch := kernels.Batch{Queries: randomSlots(random, count), Mask: kernels.Mask{Causal: coin()}}
	if batch.Keys = batch.Queries; coin() {
		batch.Keys = randomSlots(random, count)
	}
	c := kernels.Capacity{Sequences: count, Queries: int(batch.Queries.Offsets[count]), Keys: int(batch.Keys.Offsets[count]), Backward: coin()}
	if !c.Backward && coin() {
		c.PageSize, batch.Pages.Offsets = 1+random.IntN(150), []int32{0}
		for range count {
			cached := random.IntN(300)
			for range number.CeilDiv(cached, c.PageSize) {
				batch.Pages.IDs = append(batch.Pages.IDs, int32(len(batch.Pages.IDs)))
			}
			batch.Pages.Offsets, batch.Pages.Lengths = append(batch.Pages.Offsets, int32(len(batch.Pages.IDs))), append(batch.Pages.Lengths, int32(cached))
		}
		c.Pages, c.CacheRows, c.Longest = len(batch.Pages.IDs)+1, (len(batch.Pages.IDs)+1)*c.PageSize, 1000
	}
	if coin() {
		batch.Mask.Window = &kernels.Window{Before: random.IntN(200) - 1, After: random.IntN(100) - 1}
	}
	switch random.IntN(3) {
	case 0:
		c.Spans = 2
		for _, keys := range batch.Keys.Lengths {
			batch.Mask.Contexts, batch.Mask.Targets = append(batch.Mask.Contexts, random.Int32N(keys/8+1)), append(batch.Mask.Targets, random.Int32N(keys/2+1))
		}
	case 1:
		c.Spans = 1 + random.IntN(5)
		for row := range c.Queries * c.Spans {
			start := int32(row/c.Spans/50*70+row%c.Spans*130) % 600
			batch.Mask.Spans = append(batch.Mask.Spans, kernels.Span{Start: start, End: start + int32(random.IntN(2)+200/c.Spans/c.Spans)})
		}
	}
	return c, batch
}

// streamedTiles lists the tiles that an entry may meet, as the kernel's loading warp finds them.
func streamedTiles(e *entry, pageSize int32) (tiles []tile) {
	for page := int32(0); page*pageSize < e.cached; page++ {
		for key := page * pageSize; key < min((page+1)*pageSize, e.cached); key += Tile {
			pad := Tile - min(Tile, (page+1)*pageSize-key, e.cached-key)
			tiles = append(tiles, tile{pad: pad, position: key - pad})
		}
	}
	for ordinal := range number.CeilDiv(int(e.otherCount), Tile) {
		tiles = append(tiles, tileOf(ordinal, int(e.otherCount), int(e.otherRow), int(e.otherPosition)))
	}
	return tiles
}

// checkEntry fails if the entry skips a tile in which something is seen, or calls one full
// in which something is hidden, or, under a plain band, visits one in which nothing is seen.
func checkEntry(t *testing.T, e *entry, ownsKeys bool, c kernels.Capacity, batch *kernels.Batch) {
	s := mask.Of(batch, int(e.sequence))
	for ordinal, other := range streamedTiles(e, int32(c.PageSize)) {
		queries, keys, walked := e.tile, other, -int32(ordinal)
		if ownsKeys {
			queries, keys, walked = other, e.tile, int32(ordinal)
		}
		firstQuery, endQuery := queries.positions()
		firstKey, endKey := keys.positions()
		seen := 0
		for r := firstQuery; r < endQuery; r++ {
			for _, span := range s.AppendVisible(nil, r-s.Position(0)) {
				seen += max(min(int(span.End), endKey)-max(int(span.Start), firstKey), 0)
			}
		}
		holds := func(r run) bool { return walked >= r.first && walked < r.end }
		met, all := slices.ContainsFunc(e.runs[:], holds), seen == (endQuery-firstQuery)*(endKey-firstKey)
		if seen > 0 && !met || holds(e.full) && !all || c.Spans == 0 && (met != (seen > 0) || !ownsKeys && holds(e.full) != all) {
			t.Fatalf("entry %+v sees %d of tile %d, %+v\n%+v\n%+v", *e, seen, ordinal, other, c, batch.Mask.Window)
		}
	}
}

func TestScheduleCoversEveryRowAndEverySeenKey(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 600 {
		c, batch := randomBatch(random)
		if words, err := Append(nil, c, batch); err != nil || len(words) > Len(c) {
			t.Fatalf("%+v: %d words of at most %d, error %v", c, len(words), Len(c), err)
		}
		var p planner
		p.plan(c, &batch)
		for i, rows := range []int{c.Queries, c.Keys}[:1+number.Bit(c.Backward)] {
			side := &p.sides[i]
			for _, e := range side.entries {
				checkEntry(t, &e, i == 1, c, &batch)
			}
			for kind, teams := range side.teams[:kindsOfTeams-i] {
				checkTeams(t, teams, mostMembers[kind], side.entries, rows)
			}
		}
	}
}

func TestARankersMaskIsPlannedAsAnyOther(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	for range 600 {
		c, batch := randomBatch(random)
		c.Spans, batch.Mask = 2, kernels.Mask{Causal: true}
		for _, keys := range batch.Keys.Lengths {
			batch.Mask.Targets = append(batch.Mask.Targets, random.Int32N(keys+1))
		}
		var quick, general planner
		quick.plan(c, &batch)
		batch.Mask.Window = &kernels.Window{Before: kernels.Unbounded} // which hides nothing more
		general.plan(c, &batch)
		for i, side := range &quick.sides {
			if !slices.Equal(side.entries, general.sides[i].entries) || !slices.Equal(quick.spans, general.spans) {
				t.Fatalf("%+v with targets %v gives\n%+v, want\n%+v", c, batch.Mask.Targets, side.entries, general.sides[i].entries)
			}
		}
	}
}

// checkTeams fails unless each row is in one team, and each team lies in one sequence.
func checkTeams(t *testing.T, teams []team, most int, entries []entry, rows int) {
	written := make([]int, rows)
	for _, team := range teams {
		members := entries[team.first():][:team%4]
		if len(members) < 1 || len(members) > most || members[0].sequence != members[len(members)-1].sequence {
			t.Fatalf("a team of up to %d has %+v", most, members)
		}
		for _, e := range members {
			for row := range Tile - e.tile.pad {
				written[e.tile.row+row]++
			}
		}
	}
	if row := slices.IndexFunc(written, func(times int) bool { return times != 1 }); row >= 0 {
		t.Fatalf("row %d is in %d teams of up to %d", row, written[row], most)
	}
}

func TestTailsHoldTheLastTeamsByFallingWork(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	var tails tails
	for _, count := range []int{1, 2, 3, 64, 65, LongestTail - 1, LongestTail, 3 * LongestTail, 5} {
		entries, teams := make([]entry, count), make([]team, count)
		for i := range entries {
			entries[i].runs[0].end, teams[i] = random.Int32N(20), newTeam(i, 1)
		}
		var want []team
		for size := 1; size <= LongestTail && size < 2*count; size *= 2 {
			want = append(want, slices.SortedStableFunc(slices.Values(teams[max(count-size, 0):]), func(a, b team) int {
				return int(entries[b.first()].steps() - entries[a.first()].steps())
			})...)
		}
		if got := tails.of(teams, entries); !slices.Equal(got, want) {
			t.Errorf("the tails of %d teams are %v, want %v", count, got, want)
		}
	}
}

// listsOf returns what each launch would read of a schedule.
func listsOf(words []int32) map[kernels.Needs][]int32 {
	h, lists := number.View[header](words)[0], map[kernels.Needs][]int32{}
	lists[Wholes] = words[h.wholeOffset:][:10*h.wholeCount]
	for side := range 2 {
		lists[Strips] = append(lists[Strips], words[h.stripOffsets[side]:][:4*h.stripCounts[side]]...)
		for kind, members := range mostMembers {
			list, needs := h.lists[kind][side], Teams(members, true)
			entries := listed[entry](words, list.entries, min(list.count, 1))
			if kind == singles && len(entries) > 0 { // they need no meetings, and a first entry's first page is 0
				entries[0].firstPage = 0
			}
			lists[needs] = slices.Concat(lists[needs], number.View[int32](entries), words[list.tails:][:2*list.count/3], []int32{list.count})
			if kind != singles {
				lists[needs] = append(lists[needs], words[list.teams:][:list.count]...)
			}
		}
	}
	return lists
}

func TestAScheduleForSomeNeedsHasJustTheirLists(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 200 {
		c, batch := randomBatch(random)
		whole := testkit.Must(Append(nil, c, batch))(t)
		for needs, want := range listsOf(whole) {
			batch.Only = needs
			part := testkit.Must(Append(nil, c, batch))(t)
			if got := listsOf(part)[needs]; !slices.Equal(got, want) || c.Queries > 0 && len(part) >= len(whole) {
				t.Fatalf("the needs %b get %v in %d words, want %v in fewer than %d", needs, got, len(part), want, len(whole))
			}
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, sequences := range []int{1, 128, 1024} {
		batch := kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0}}, Mask: kernels.Mask{Causal: true}}
		rows := 0
		for i := range sequences {
			rows += 200 - i*7919%200
			batch.Queries.Offsets = append(batch.Queries.Offsets, int32(rows))
		}
		capacity := kernels.Capacity{Sequences: sequences, Queries: rows, Keys: rows, Backward: sequences == 128}
		batch.Only = Teams(1, true)
		b.Run(fmt.Sprint(sequences), func(b *testing.B) {
			words := make([]int32, 0, Len(capacity))
			for b.Loop() {
				if _, err := Append(words, capacity, batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkAppendTargets(b *testing.B) {
	const rows, targets = 320, 256
	batch := kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, rows}}, Mask: kernels.Mask{Causal: true, Targets: []int32{targets}}, Only: Teams(2, false)}
	capacity := kernels.Capacity{Sequences: 1, Queries: rows, Keys: rows, Spans: 2}
	words := make([]int32, 0, Len(capacity))
	for b.Loop() {
		if _, err := Append(words, capacity, batch); err != nil {
			b.Fatal(err)
		}
	}
}

func TestKeysMetFollowsTheMask(t *testing.T) {
	const rows = 32 * Tile
	for _, c := range []struct {
		mask     kernels.Mask
		capacity int
		want     int32
	}{
		{kernels.Mask{}, rows, rows},
		{kernels.Mask{}, 4 * rows, rows / 4},
		{kernels.Mask{Causal: true}, rows, (rows + Tile) / 2},
		{kernels.Mask{Causal: true, Window: &kernels.Window{Before: Tile}}, rows, 63 * Tile / 32},
	} {
		capacity := kernels.Capacity{Sequences: 1, Queries: c.capacity, Keys: c.capacity, Backward: true}
		words, err := Append(nil, capacity, kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, rows}}, Mask: c.mask})
		if err != nil {
			t.Fatal(err)
		}
		if got := number.View[header](words)[0].keysMet; got != c.want {
			t.Errorf("%+v in %d rows: the mean query meets %d keys, want %d", c.mask, c.capacity, got, c.want)
		}
	}
}
