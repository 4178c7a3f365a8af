package ranks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/internal/ranks"
	"github.com/transducer/transducer/model/internal/ranks/rankstest"
)

func TestRanksSumAndGatherAndMayThenLeave(t *testing.T) {
	for round := range 40 {
		size := 1 + round%4
		groups := rankstest.Groups(t, size)
		rankstest.Each(size, func(rank int) {
			g, values := groups[rank], []float64{1, float64(rank)}
			if err := g.Sum(values); err != nil || !slices.Equal(values, []float64{float64(size), float64(size * (size - 1) / 2)}) {
				t.Errorf("rank %d of %d summed %v, %v", rank, size, values, err)
			}
			all, err := g.Gather([]byte(strings.Repeat("x", rank)))
			if want := []string{"", "x", "xx", "xxx"}[:size]; err != nil || fmt.Sprintf("%q", all) != fmt.Sprintf("%q", want) {
				t.Errorf("rank %d of %d gathered %q, %v", rank, size, all, err)
			}
			_ = g.Close()
		})
	}
}

func TestARankThatLeavesEndsTheOthers(t *testing.T) {
	for leaver := range 3 {
		groups := rankstest.Groups(t, 3)
		rankstest.Each(3, func(rank int) {
			if rank == leaver {
				_ = groups[rank].Close()
				return
			}
			for range 2 {
				testkit.Fails(t, groups[rank].Sum([]float64{1}), fmt.Sprintf("rank %d has ended", leaver))
			}
		})
	}
}

func TestSilenceEndsTheOthersButSlownessDoesNot(t *testing.T) {
	const silence = 600 * time.Millisecond
	ranks.SetSilence(t, silence)
	groups := rankstest.Groups(t, 3)
	rankstest.Each(3, func(rank int) {
		if rank == 1 {
			time.Sleep(2 * silence)
		}
		if err := groups[rank].Sum(nil); err != nil {
			t.Error(err)
		}
	})
	defer groups[2].Freeze()()
	rankstest.Each(2, func(rank int) { testkit.Fails(t, groups[rank].Sum(nil), "rank 2 has been silent") })
}

func TestRanksThatDisagreeGetAnError(t *testing.T) {
	groups := rankstest.Groups(t, 2)
	rankstest.Each(2, func(rank int) { testkit.Fails(t, groups[rank].Sum(make([]float64, 1+rank)), "rank 1 sums 16 bytes") })

	groups = rankstest.Groups(t, 2)
	rankstest.Each(2, func(rank int) {
		var err error
		if rank == 0 {
			err = groups[rank].Sum(nil)
		} else {
			_, err = groups[rank].Gather(nil)
		}
		testkit.Fails(t, err, "out of step")
	})
}
