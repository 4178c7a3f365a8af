package ranks_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/internal/ranks"
	"github.com/transducer/transducer/model/internal/ranks/rankstest"
)

func listen(t *testing.T) net.Listener {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// at puts a place on loopback, at the listeners' ports.
func at(place ranks.Place, listeners ...net.Listener) ranks.Place {
	place.Host = "127.0.0.1"
	for _, listener := range listeners {
		place.Ports = append(place.Ports, rankstest.Port(listener))
	}
	return place
}

func leave(g *ranks.Group, err error) error {
	if err == nil {
		err = g.Close()
	}
	return err
}

func join(ctx context.Context, place ranks.Place) error {
	return leave(ranks.Join(ctx, place, slog.New(slog.DiscardHandler)))
}

// meet joins the places at a listener. The first is rank 0's. It returns their errors.
func meet(ctx context.Context, listener net.Listener, places ...ranks.Place) []error {
	errs := make([]error, len(places))
	rankstest.Each(len(places), func(i int) {
		if place := at(places[i], listener); i == 0 {
			errs[i] = leave(ranks.Host(ctx, place, listener))
		} else {
			errs[i] = join(ctx, place)
		}
	})
	return errs
}

func TestJoiningNamesWhatIsWrong(t *testing.T) {
	for _, err := range meet(t.Context(), listen(t), ranks.Place{Size: 2}, ranks.Place{Rank: 1, Size: 3}) {
		testkit.Fails(t, err, "rank 1 counts 3 ranks")
	}
	for _, err := range meet(t.Context(), listen(t), ranks.Place{Size: 3}, ranks.Place{Rank: 1, Size: 3}, ranks.Place{Rank: 1, Size: 3}) {
		testkit.Fails(t, err, "two processes have the rank 1")
	}
	testkit.Fails(t, join(t.Context(), at(ranks.Place{Size: 2}, listen(t))), "TRANSDUCER_PORT")

	ctx, giveUp := context.WithCancel(t.Context())
	giveUp()
	testkit.Fails(t, meet(ctx, listen(t), ranks.Place{Size: 2})[0], "ranks [1] did not arrive", "MASTER_ADDR")
}

func TestOnlyAProcessWithTheIDAndTheSecretJoins(t *testing.T) {
	listener := listen(t)
	rankstest.Each(2, func(rank int) {
		place := at(ranks.Place{Rank: rank, Size: 2, Job: "ours", Secret: "right"}, listener)
		if rank == 0 {
			testkit.Check(t, leave(ranks.Host(t.Context(), place, listener)))
			return
		}
		for _, c := range [][3]string{{"theirs", "right", "another job"}, {"", "", "another job"}, {"ours", "wrong", "another secret"}, {"ours", "", "another secret"}} {
			other := place
			other.Job, other.Secret = c[0], c[1]
			testkit.Fails(t, join(t.Context(), other), c[2])
		}
		testkit.Check(t, join(t.Context(), place))
	})
}

func TestRanksPassOverPortsThatOthersHave(t *testing.T) {
	ranks.Hurry(t, 200*time.Millisecond)
	silent, neighbour, free := listen(t), listen(t), listen(t)
	ours := at(ranks.Place{Size: 2, Job: "ours"}, silent, neighbour, free)
	testkit.Check(t, free.Close())
	rankstest.Each(2, func(job int) {
		theirs := at(ranks.Place{Size: 2, Job: "theirs"}, neighbour)
		if job == 0 {
			testkit.Check(t, leave(ranks.Host(t.Context(), theirs, neighbour)))
			return
		}
		rankstest.Each(2, func(rank int) {
			place := ours
			place.Rank = rank
			testkit.Check(t, join(t.Context(), place))
		})
		theirs.Rank = 1
		testkit.Check(t, join(t.Context(), theirs))
	})
	caller := testkit.Must(silent.Accept())(t)
	testkit.CloseLater(t, caller)
	if sent := testkit.Must(io.ReadAll(caller))(t); len(sent) > 0 {
		t.Errorf("another program was sent %q", sent)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestALongWaitIsNotSilent(t *testing.T) {
	ranks.Hurry(t, time.Millisecond)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	var said string
	logger := slog.New(slog.NewTextHandler(writerFunc(func(line []byte) (int, error) {
		said = string(line)
		giveUp()
		return len(line), nil
	}), nil))
	_, err := ranks.Join(ctx, at(ranks.Place{Rank: 1, Size: 2}, listen(t)), logger)
	if testkit.Fails(t, err, "rank 0 did not answer"); !strings.Contains(said, "still waiting") || !strings.Contains(said, "MASTER_ADDR") {
		t.Errorf("the warning is %q", said)
	}
}

func TestStrayConnectionsDoNotHinderJoining(t *testing.T) {
	listener := listen(t)
	for _, text := range []string{"", "GET /health HTTP/1.1\r\n\r\n"} {
		stray := testkit.Must(net.Dial("tcp", listener.Addr().String()))(t)
		testkit.CloseLater(t, stray)
		testkit.Must(stray.Write([]byte(text)))(t)
	}
	for _, err := range meet(t.Context(), listener, ranks.Place{Size: 2}, ranks.Place{Rank: 1, Size: 2}) {
		testkit.Check(t, err)
	}
}
