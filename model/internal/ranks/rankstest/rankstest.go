// Package rankstest runs several ranks in one process, on loopback.
package rankstest

import (
	"log/slog"
	"net"
	"sync"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/internal/ranks"
)

// Groups returns each rank's group, which is closed when the test ends.
func Groups(t testing.TB, size int) []*ranks.Group {
	t.Helper()
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	groups, errs := make([]*ranks.Group, size), make([]error, size)
	Each(size, func(rank int) {
		if place := (ranks.Place{Rank: rank, Size: size, Local: rank, Host: "127.0.0.1", Ports: []int{Port(listener)}}); rank == 0 {
			groups[rank], errs[rank] = ranks.Host(t.Context(), place, listener)
		} else {
			groups[rank], errs[rank] = ranks.Join(t.Context(), place, slog.Default())
		}
	})
	for rank, group := range groups {
		testkit.Check(t, errs[rank])
		testkit.CloseLater(t, group)
	}
	return groups
}

// Port is the one that a TCP listener has.
func Port(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// Each runs every rank's part at once, and waits for all.
func Each(size int, run func(rank int)) {
	var all sync.WaitGroup
	for rank := range size {
		all.Go(func() { run(rank) })
	}
	all.Wait()
}
