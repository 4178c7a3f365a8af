package ranks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	joinTimeout = 5 * time.Minute
	redialPause = 50 * time.Millisecond
)

// quietWait is how long a rank waits for the others before it says so.
var quietWait = 15 * time.Second

// Join waits until every rank has arrived, and warns if that takes long. ctx bounds only that wait.
func Join(ctx context.Context, place Place, logger *slog.Logger) (*Group, error) {
	if place.Size == 1 {
		return newGroup(place), nil
	}
	defer time.AfterFunc(quietWait, func() {
		logger.Warn(fmt.Sprintf("rank %d of %d is still waiting for the others at %s%s", place.Rank, place.Size, place.where(), place.reach()))
	}).Stop()
	if place.Rank != 0 {
		return gather(ctx, place, (*Group).dial)
	}
	listener, err := place.listen()
	if err != nil {
		return nil, fmt.Errorf("rank 0 cannot wait for the others (TRANSDUCER_PORT chooses another port): %w", err)
	}
	return Host(ctx, place, listener)
}

// listen takes the first of the ports that is free.
func (p Place) listen() (listener net.Listener, err error) {
	host := p.Host
	if !isLoopback(host) && net.ParseIP(host) == nil {
		host = "" // a machine's own name often stands for loopback on it, where the others would not find it
	}
	for _, port := range p.Ports {
		if listener, err = net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			break
		}
	}
	return listener, err
}

// where names the address, with any other ports that rank 0 may have taken.
func (p Place) where() string {
	ports := make([]string, len(p.Ports))
	for i, port := range p.Ports {
		ports[i] = strconv.Itoa(port)
	}
	return net.JoinHostPort(p.Host, strings.Join(ports, "|"))
}

// reach is advice for a wait that may never end.
func (p Place) reach() string {
	if !isLoopback(p.Host) {
		return ""
	}
	return "; only this machine reaches that address, so ranks on several machines need MASTER_ADDR to name that of rank 0"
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
		return nil, errors.Join(fmt.Errorf("joining %d ranks at %s: %w", place.Size, place.where(), err), g.Close())
	}
	return g, nil
}

// dial tries the ports in turn until rank 0 of this job answers.
func (g *Group) dial(ctx context.Context) error {
	for attempt := 0; ; attempt++ {
		found, err := g.call(ctx, g.Ports[attempt%len(g.Ports)])
		if ctx.Err() == nil && (found || len(g.Ports) == 1 && errors.Is(err, errOtherJob)) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: rank 0 did not answer (%v)%s", context.Cause(ctx), err, g.reach())
		case <-time.After(redialPause):
		}
	}
}

// call reports whether rank 0 of this job has the port, and joins it if so.
func (g *Group) call(ctx context.Context, port int) (found bool, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(g.Host, strconv.Itoa(port)))
	if err != nil {
		return false, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	hub := newPeer(0, conn)
	challenge, err := g.awaitChallenge(hub)
	if found = err == nil; found {
		err = g.answer(hub, challenge)
	}
	if err != nil {
		_ = conn.Close()
		return found, err
	}
	g.add(hub)
	return true, nil
}

type arrival struct {
	greeting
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
			return fmt.Errorf("%w: ranks %v did not arrive%s", context.Cause(ctx), missing, g.reach())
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
	stop := context.AfterFunc(ctx, func() { _ = caller.conn.Close() })
	if hello, err := g.challenge(caller); stop() && err == nil {
		select {
		case arrivals <- arrival{hello, caller}:
			return
		case <-ctx.Done():
		}
	}
	_ = caller.conn.Close()
}
