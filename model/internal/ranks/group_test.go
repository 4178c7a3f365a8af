package ranks_test

import (
	"context"
	"fmt"
	"net"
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

// meet joins the places at a listener. The first is rank 0's. It returns their errors.
func meet(ctx context.Context, listener net.Listener, places ...ranks.Place) []error {
	errs := make([]error, len(places))
	rankstest.Each(len(places), func(i int) {
		place := places[i]
		place.Address = listener.Addr().String()
		var g *ranks.Group
		if i == 0 {
			g, errs[i] = ranks.Host(ctx, place, listener)
		} else {
			g, errs[i] = ranks.Join(ctx, place)
		}
		if g != nil {
			_ = g.Close()
		}
	})
	return errs
}

func TestJoiningNamesWhatIsWrong(t *testing.T) {
	listen := func() net.Listener { return testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t) }
	for _, err := range meet(t.Context(), listen(), ranks.Place{Size: 2}, ranks.Place{Rank: 1, Size: 3}) {
		testkit.Fails(t, err, "rank 1 counts 3 ranks")
	}
	for _, err := range meet(t.Context(), listen(), ranks.Place{Size: 3}, ranks.Place{Rank: 1, Size: 3}, ranks.Place{Rank: 1, Size: 3}) {
		testkit.Fails(t, err, "two processes have the rank 1")
	}

	listener := listen()
	_, err := ranks.Join(t.Context(), ranks.Place{Size: 2, Address: listener.Addr().String()})
	testkit.Fails(t, err, "TRANSDUCER_PORT")

	ctx, giveUp := context.WithCancel(t.Context())
	rankstest.Each(2, func(rank int) {
		if rank == 0 {
			testkit.Fails(t, meet(ctx, listener, ranks.Place{Size: 2, Job: "ours"})[0], "ranks [1] did not arrive")
			return
		}
		defer giveUp()
		_, err := ranks.Join(ctx, ranks.Place{Rank: 1, Size: 2, Job: "theirs", Address: listener.Addr().String()})
		testkit.Fails(t, err, "another job")
	})
}

func TestStrayConnectionsDoNotHinderJoining(t *testing.T) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	for _, text := range []string{"", "GET /health HTTP/1.1\r\n\r\n"} {
		stray := testkit.Must(net.Dial("tcp", listener.Addr().String()))(t)
		testkit.CloseLater(t, stray)
		testkit.Must(stray.Write([]byte(text)))(t)
	}
	for _, err := range meet(t.Context(), listener, ranks.Place{Size: 2}, ranks.Place{Rank: 1, Size: 2}) {
		testkit.Check(t, err)
	}
}
