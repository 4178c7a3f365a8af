package kerneltest

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
)

// variant is how a case lays out its tensors and launches its operation.
type variant struct {
	name     string
	layout   layout
	replayed bool
}

var (
	padded      = variant{"padded", paddedLayout, false}
	dense       = variant{"dense", denseLayout, false}
	view        = variant{"view", viewLayout, false}
	odd         = variant{"odd", oddLayout, false}
	replayed    = variant{"replayed", paddedLayout, true}
	replayedOdd = variant{"replayedOdd", oddLayout, true}

	everyVariant = []variant{padded, dense, view, odd, replayed, replayedOdd}
)

type namedCase struct {
	name    string
	variant variant
	large   bool
	f16     bool
	run     func(*rig)
}

// list gathers the cases of one operation.
type list struct {
	cases  []namedCase
	random *rand.Rand // for shapes
}

// add lists a case once for each variant, or padded if there is none.
func (l *list) add(name any, run func(*rig), variants ...variant) {
	if len(variants) == 0 {
		variants = []variant{padded}
	}
	for _, v := range variants {
		l.cases = append(l.cases, namedCase{name: fmt.Sprintf("%v,%s", name, v.name), variant: v, run: run})
	}
}

func (l *list) addLarge(name any, run func(*rig)) {
	l.cases = append(l.cases, namedCase{name: fmt.Sprintf("large,%v", name), variant: padded, large: true, run: run})
}

func (l *list) upTo(most int) int { return 1 + l.random.IntN(most) }

func (l *list) coin() bool { return l.random.IntN(2) == 0 }

func pick[E any](l *list, choices ...E) E { return choices[l.random.IntN(len(choices))] }

func (l *list) anyVariant() variant { return everyVariant[l.random.IntN(len(everyVariant))] }

func (l *list) anyExtent(most int) extent {
	rows := l.upTo(most)
	if l.coin() {
		return whole(rows)
	}
	return partial(l.upTo(rows), rows)
}

// randomCases is how many seeded shapes each operation gets.
const randomCases = 8

// tileEdges are the sizes one below, at and one above those of tiles.
var tileEdges = []int{15, 16, 17, 63, 64, 65, 127, 128, 129, 255, 256, 257}

// extent is a capacity of rows, and how many of them are live.
type extent struct {
	live, capacity int
	counted        bool // whether the operation is given Live
}

func whole(rows int) extent { return extent{rows, rows, false} }

func partial(live, capacity int) extent { return extent{live, capacity, true} }

var liveExtents = []extent{partial(0, 300), partial(1, 300), partial(128, 300), partial(150, 300), partial(300, 300), partial(70, 1100)}

func (e extent) String() string {
	if e.counted {
		return fmt.Sprintf("%dof%d", e.live, e.capacity)
	}
	return fmt.Sprint(e.capacity)
}

// flags names the options that are on, from pairs of a name and a bool.
func flags(pairs ...any) string {
	var names strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] == true {
			fmt.Fprint(&names, ",", pairs[i])
		}
	}
	return names.String()
}

func seeded(name string) *rand.Rand {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return rand.New(rand.NewPCG(hash.Sum64(), 0))
}
