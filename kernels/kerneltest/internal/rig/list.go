package rig

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
)

// Variant is how a case lays out its tensors and launches its operation.
type Variant struct {
	name     string
	layout   layout
	Replayed bool
}

var (
	Padded      = Variant{"padded", paddedLayout, false}
	Dense       = Variant{"dense", denseLayout, false}
	View        = Variant{"view", viewLayout, false}
	Odd         = Variant{"odd", oddLayout, false}
	Replayed    = Variant{"replayed", paddedLayout, true}
	ReplayedOdd = Variant{"replayedOdd", oddLayout, true}
	// ReplayedView is for what only a recorded program does.
	ReplayedView = Variant{"replayedView", viewLayout, true}

	EveryVariant = []Variant{Padded, Dense, View, Odd, Replayed, ReplayedOdd}
)

type namedCase struct {
	Name    string
	Variant Variant
	Large   bool
	F16     bool
	Run     func(*Rig)
}

// List gathers the cases of one operation.
type List struct {
	Cases  []namedCase
	Random *rand.Rand // for shapes
}

// Add lists a case once for each variant, or padded if there is none.
func (l *List) Add(name any, run func(*Rig), variants ...Variant) {
	if len(variants) == 0 {
		variants = []Variant{Padded}
	}
	for _, v := range variants {
		l.Cases = append(l.Cases, namedCase{Name: fmt.Sprintf("%v,%s", name, v.name), Variant: v, Run: run})
	}
}

func (l *List) AddLarge(name any, run func(*Rig)) {
	l.Cases = append(l.Cases, namedCase{Name: fmt.Sprintf("large,%v", name), Variant: Padded, Large: true, Run: run})
}

func (l *List) UpTo(most int) int { return 1 + l.Random.IntN(most) }

func (l *List) Coin() bool { return l.Random.IntN(2) == 0 }

func Pick[E any](l *List, choices ...E) E { return choices[l.Random.IntN(len(choices))] }

func (l *List) AnyVariant() Variant { return EveryVariant[l.Random.IntN(len(EveryVariant))] }

func (l *List) AnyExtent(most int) Extent {
	rows := l.UpTo(most)
	if l.Coin() {
		return Whole(rows)
	}
	return Partial(l.UpTo(rows), rows)
}

// RandomCases is how many seeded shapes each operation gets.
const RandomCases = 8

// TileEdges are the sizes one below, at and one above those of tiles.
var TileEdges = []int{15, 16, 17, 63, 64, 65, 127, 128, 129, 255, 256, 257}

// Extent is a capacity of rows, and how many of them are live.
type Extent struct {
	Live, Capacity int
	counted        bool // whether the operation is given Live
}

func Whole(rows int) Extent { return Extent{rows, rows, false} }

func Partial(live, capacity int) Extent { return Extent{live, capacity, true} }

var LiveExtents = []Extent{Partial(0, 300), Partial(1, 300), Partial(128, 300), Partial(150, 300), Partial(300, 300), Partial(70, 1100)}

func (e Extent) String() string {
	if e.counted {
		return fmt.Sprintf("%dof%d", e.Live, e.Capacity)
	}
	return fmt.Sprint(e.Capacity)
}

// Flags names the options that are on, from pairs of a name and a bool.
func Flags(pairs ...any) string {
	var names strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] == true {
			fmt.Fprint(&names, ",", pairs[i])
		}
	}
	return names.String()
}

func Seeded(name string) *rand.Rand {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return rand.New(rand.NewPCG(hash.Sum64(), 0))
}
