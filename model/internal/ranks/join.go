package ranks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	joinTimeout    = 5 * time.Minute
	redialPause    = 50 * time.Millisecond
	mostHelloBytes = 4096
)

// Join waits until every rank has arrived. ctx bounds only that wait.
func Join(ctx context.Context, place Place) (*Group, error) {
	if place.Size == 1 {
		return newGroup(place), nil
	}
	if place.Rank != 0 {
		return gather(ctx, place, (*Group).dial)
	}
	host, port, err := net.SplitHostPort(place.Address)
	if err != nil {
		return nil, err
	}
	if host != "localhost" && net.ParseIP(host) == nil {
		host = "" // a machine's own name often stands for loopback on it, where the others would not find it
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("rank 0 cannot wait for the others (TRANSDUCER_PORT chooses another port): %w", err)
	}
	return Host(ctx, place, listener)
}

// Host is Join for a rank 0 that already listens. It closes the listener.
func Host(ctx context.Context, place Place, listener net.Listener) (*Group, error) {
	defer func() { _ = listener.Close() }()
	return gather(ctx, place, func(g *Group, ctx context.Context) error { return g.admit(ctx, listener) })
}

// gather makes a group with connect, and waits for all ranks to have done so.
func gather(ctx context.Context, place Place, connect func(*Group, context.Context) error) (*Group, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, joinTimeout, fmt.Errorf("gave up after %v", joinTimeout))
	defer cancel()
	g := newGroup(place)
	err := connect(g, ctx)
	if err == nil {
		stop := context.AfterFunc(ctx, func() { g.fail(context.Cause(ctx)) })
		_, err = g.round(joinKind, nil, func([][]byte) ([]byte, error) { return nil, nil })
		stop()
	}
	if err != nil {
		g.fail(err)
		return nil, errors.Join(fmt.Errorf("joining %d ranks at %s: %w", place.Size, place.Address, err), g.Close())
	}
	return g, nil
}

func (g *Group) dial(ctx context.Context) error {
	hello, err := json.Marshal(g.Place)
	if err != nil {
		return err
	}
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", g.Address)
		if err == nil {
			hub := newPeer(0, conn)
			err = hub.send(message{helloKind, hello})
			g.add(hub)
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: rank 0 did not answer: %v", context.Cause(ctx), err)
		case <-time.After(redialPause):
		}
	}
}

type arrival struct {
	Place
	peer *peer
}

func (g *Group) admit(ctx context.Context, listener net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	arrivals := make(chan arrival)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go g.greet(ctx, newPeer(0, conn), arrivals)
		}
	}()
	missing := make([]int, g.Size-1)
	for i := range missing {
		missing[i] = i + 1
	}
	for len(missing) > 0 {
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: ranks %v did not arrive", context.Cause(ctx), missing)
		case <-g.alive.Done():
			return context.Cause(g.alive)
		case a := <-arrivals:
			a.peer.rank = a.Rank
			g.add(a.peer)
			at := slices.Index(missing, a.Rank)
			if a.Size != g.Size {
				return fmt.Errorf("rank %d counts %d ranks, and rank 0 counts %d", a.Rank, a.Size, g.Size)
			} else if at < 0 {
				return fmt.Errorf("two processes have the rank %d", a.Rank)
			}
			missing = slices.Delete(missing, at, at+1)
		}
	}
	slices.SortFunc(g.peers, func(a, b *peer) int { return a.rank - b.rank })
	return nil
}

// greet passes on a caller that is a rank of this job, and hangs up on any other.
func (g *Group) greet(ctx context.Context, caller *peer, arrivals chan<- arrival) {
	a := arrival{peer: caller}
	switch hello, err := caller.receive(mostHelloBytes); {
	case err != nil || hello.kind != helloKind || json.Unmarshal(hello.data, &a.Place) != nil:
	case a.Job != g.Job:
		_ = caller.send(message{failureKind, []byte("another job meets there (TRANSDUCER_PORT chooses another port)")})
	default:
		select {
		case arrivals <- a:
			return
		case <-ctx.Done():
		}
	}
	_ = caller.conn.Close()
}
