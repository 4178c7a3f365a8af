package dataset_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/model/dataset"
)

// basketLines has no times, so only the order of lines orders a history. It is long enough for many batches.
func basketLines(seed uint64) (lines []string, table string) {
	random := rand.New(rand.NewPCG(seed, 1))
	rows := []string{"user,item"}
	for line := range 40_000 {
		user, items := random.IntN(50), make([]string, random.IntN(4))
		for i := range items {
			items[i] = fmt.Sprint(random.IntN(1000))
			rows = append(rows, fmt.Sprintf("u%d,%s", user, items[i]))
		}
		note := random.IntN(40)
		if line%15_000 == 9000 {
			note = 2 << 20
		}
		lines = append(lines, fmt.Sprintf(`{"user":"u%d","note":%q,"items":[%s]}`, user, strings.Repeat("x", note), strings.Join(items, ",")))
		if random.IntN(100) == 0 {
			lines = append(lines, "")
		}
	}
	return lines, strings.Join(rows, "\n")
}

func TestLongJSONLogsKeepTheirOrder(t *testing.T) {
	lines, table := basketLines(1)
	if show(read(t, dataset.Options{}, strings.Join(lines, "\n"))) != show(read(t, dataset.Options{}, table)) {
		t.Error("the histories differ from those of the same log as a table")
	}
}

func TestTheFirstBadJSONLineIsNamed(t *testing.T) {
	good, _ := basketLines(2)
	faults := []struct{ line, want string }{
		{`{"user":`, "not one whole JSON object"},
		{`{"user":1,"items":[[2]]}`, "a list inside a list"},
		{`{"user":[1,2],"items":[3]}`, "2 values for 1 item"},
		{strings.Repeat(" ", 17<<20), "longer than the limit"},
	}
	random := rand.New(rand.NewPCG(3, 4))
	for i, fault := range faults {
		lines, at := slices.Clone(good), 5000+random.IntN(30_000)
		lines[at], lines[at+1+random.IntN(3000)] = fault.line, faults[(i+1)%len(faults)].line
		_, err := dataset.Read(t.Context(), write(t, strings.Join(lines, "\n")), dataset.Options{})
		if err == nil || !strings.Contains(err.Error(), fmt.Sprint("line ", at+1)) || !strings.Contains(err.Error(), fault.want) {
			t.Errorf("got %v, want %q on line %d", err, fault.want, at+1)
		}
	}
}
