package spread

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestIndexFuncFindsTheFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		marks := make([]bool, 1+random.IntN(1<<random.IntN(21)))
		for range random.IntN(4) {
			marks[random.IntN(len(marks))] = true
		}
		if got, want := IndexFunc(marks, func(mark bool) bool { return mark }), slices.Index(marks, true); got != want {
			t.Fatalf("got %d among %d, want %d", got, len(marks), want)
		}
	}
}
