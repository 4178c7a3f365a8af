package ranks

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// silence is how long a rank may send nothing, not even a heartbeat, before it counts as dead.
var silence = time.Minute

const (
	heartbeatsPerSilence = 12
	headerBytes          = 5 // a kind and a length
	mostMessageBytes     = 1 << 30
)

// kind says what a message is for. All ranks must be in the same kind of call.
type kind byte

const (
	greetingKind kind = iota + 1
	heartbeatKind
	failureKind
	joinKind
	gatherKind
	sumKind
	reduceKind
)

type message struct {
	kind kind
	data []byte
}

// peer is the connection between rank 0 and one other rank, at either end.
type peer struct {
	rank     int
	conn     net.Conn
	silence  time.Duration
	sending  sync.Mutex
	received chan message
}

func newPeer(rank int, conn net.Conn) *peer {
	// Ranks move in step, so no more than one message waits.
	return &peer{rank: rank, conn: conn, silence: silence, received: make(chan message, 1)}
}

func (p *peer) send(m message) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	buffers := net.Buffers{binary.LittleEndian.AppendUint32([]byte{byte(m.kind)}, uint32(len(m.data))), m.data}
	_, err := buffers.WriteTo(p.conn)
	return err
}

// Read gives up after a silence, however long the whole message takes.
func (p *peer) Read(data []byte) (int, error) {
	if err := p.conn.SetReadDeadline(time.Now().Add(p.silence)); err != nil {
		return 0, err
	}
	return p.conn.Read(data)
}

var errForeign = errors.New("it does not speak the ranks' protocol")

func (p *peer) receive(mostBytes uint32) (message, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(p, header[:]); err != nil {
		return message{}, err
	}
	m, length := message{kind: kind(header[0])}, binary.LittleEndian.Uint32(header[1:])
	if m.kind < greetingKind || m.kind > reduceKind || length > mostBytes {
		return message{}, errForeign
	}
	m.data = make([]byte, length)
	_, err := io.ReadFull(p, m.data)
	return m, err
}

// listen passes on messages until the connection ends, and returns why it did.
func (p *peer) listen() error {
	defer func() { _ = p.conn.Close() }() // also frees a send that the peer no longer reads
	for {
		m, err := p.receive(mostMessageBytes)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return fmt.Errorf("rank %d has been silent for %v", p.rank, p.silence)
		case err != nil:
			return fmt.Errorf("rank %d has ended or been cut off: %w", p.rank, err)
		case m.kind == failureKind:
			return errors.New(string(m.data))
		case m.kind != heartbeatKind:
			select {
			case p.received <- m:
			default:
				return fmt.Errorf("rank %d is out of step with the others", p.rank)
			}
		}
	}
}

// beat shows that this process lives, however long it computes, until the connection ends.
func (p *peer) beat(stop <-chan struct{}) {
	ticker := time.NewTicker(p.silence / heartbeatsPerSilence)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			if p.send(message{kind: heartbeatKind}) != nil {
				return
			}
		}
	}
}
