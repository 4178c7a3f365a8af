package ranks

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/transducer/transducer/internal/number"
)

// farewell bounds the time that rank 0 takes to tell the others of a failure.
const farewell = 5 * time.Second

// Group is a star of connections around rank 0. All ranks make the same calls in the same order,
// one at a time. Once a rank has died or closed its group, every call returns an error that names it.
type Group struct {
	Place
	peers []*peer // for rank 0 all others, in order; for them, rank 0

	alive context.Context
	fail  context.CancelCauseFunc
	// answering keeps news of a failure behind the answers of a round that is complete,
	// after which a rank is free to leave.
	answering sync.Mutex
	running   sync.WaitGroup
}

func newGroup(place Place) *Group {
	g := &Group{Place: place}
	g.alive, g.fail = context.WithCancelCause(context.Background())
	return g
}

// add looks after a connection until the group ends.
func (g *Group) add(p *peer) {
	g.peers = append(g.peers, p)
	g.running.Go(func() { g.fail(p.listen()) })
	g.running.Go(func() {
		p.beat(g.alive.Done())
		<-g.alive.Done()
		if g.Rank != 0 {
			_ = p.conn.Close()
			return
		}
		g.answering.Lock()
		cause := context.Cause(g.alive)
		g.answering.Unlock()
		// The other end hangs up once it has read this. Closing first could discard it.
		time.AfterFunc(farewell, func() { _ = p.conn.Close() })
		_ = p.send(message{failureKind, []byte(cause.Error())})
	})
}

// Close leaves the group. Ranks that then make another call get an error.
func (g *Group) Close() error {
	g.fail(fmt.Errorf("rank %d has ended", g.Rank))
	g.running.Wait()
	return nil
}

// round gives every rank what rank 0 makes of all ranks' data.
func (g *Group) round(call kind, own []byte, combine func(all [][]byte) ([]byte, error)) (answer []byte, err error) {
	if g.alive.Err() != nil {
		return nil, context.Cause(g.alive)
	}
	defer func() {
		if err != nil {
			g.fail(err)
		}
	}()
	if len(own) > mostMessageBytes/g.Size-lengthBytes {
		return nil, fmt.Errorf("%d ranks cannot share %d bytes each at once", g.Size, len(own))
	}
	if g.Rank != 0 {
		_ = g.peers[0].send(message{call, own}) // if it fails, listening finds the cause
		return g.await(g.peers[0], call)
	}
	all := [][]byte{own}
	for _, p := range g.peers {
		data, err := g.await(p, call)
		if err != nil {
			return nil, err
		}
		all = append(all, data)
	}
	if answer, err = combine(all); err != nil {
		return nil, err
	}
	g.answering.Lock()
	defer g.answering.Unlock()
	for _, p := range g.peers {
		_ = p.send(message{call, answer}) // likewise, for the next round
	}
	return answer, nil
}

func (g *Group) await(p *peer, call kind) ([]byte, error) {
	var m message
	select {
	case m = <-p.received:
	case <-g.alive.Done():
		if len(p.received) == 0 {
			return nil, context.Cause(g.alive)
		}
		m = <-p.received
	}
	if m.kind != call {
		return nil, fmt.Errorf("rank %d is out of step with rank %d", p.rank, g.Rank)
	}
	return m.data, nil
}

const lengthBytes = 4

// Gather returns every rank's data, in the order of the ranks.
func (g *Group) Gather(own []byte) ([][]byte, error) {
	joined, err := g.round(gatherKind, own, func(all [][]byte) (joined []byte, _ error) {
		for _, data := range all {
			joined = append(binary.LittleEndian.AppendUint32(joined, uint32(len(data))), data...)
		}
		return joined, nil
	})
	if err != nil {
		return nil, err
	}
	all := make([][]byte, g.Size)
	for rank := range all {
		if len(joined) < lengthBytes || int(binary.LittleEndian.Uint32(joined)) > len(joined)-lengthBytes {
			return nil, errors.New("the answer of rank 0 is cut short")
		}
		end := lengthBytes + int(binary.LittleEndian.Uint32(joined))
		all[rank], joined = joined[lengthBytes:end:end], joined[end:]
	}
	return all, nil
}

// Sum replaces values with their sums over the ranks. All get the same bits.
func (g *Group) Sum(values []float64) error { return sum(g, sumKind, values) }

func sum[F float32 | float64](g *Group, call kind, values []F) error {
	total, err := g.round(call, number.View[byte](values), func(all [][]byte) ([]byte, error) {
		for i, data := range all[1:] {
			if len(data) != len(all[0]) {
				return nil, fmt.Errorf("rank %d sums %d bytes, and rank 0 sums %d", i+1, len(data), len(all[0]))
			}
			for j, value := range number.View[F](data) {
				values[j] += value
			}
		}
		return all[0], nil
	})
	copy(number.View[byte](values), total)
	return err
}
