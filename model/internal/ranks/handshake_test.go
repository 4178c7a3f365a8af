package ranks

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
)

// tapped keeps what passes through a connection.
type tapped struct {
	net.Conn
	heard, said bytes.Buffer
}

func (c *tapped) Read(data []byte) (int, error)  { return io.TeeReader(c.Conn, &c.heard).Read(data) }
func (c *tapped) Write(data []byte) (int, error) { return io.MultiWriter(&c.said, c.Conn).Write(data) }

// shake runs rank 0's side against call, over a pipe, and returns its error.
func shake(t *testing.T, place Place, call func(net.Conn)) error {
	near, far := net.Pipe()
	result := make(chan error, 1)
	go func() {
		_, err := place.challenge(newPeer(0, far))
		result <- errors.Join(err, far.Close())
	}()
	call(near)
	testkit.Check(t, near.Close())
	return <-result
}

func TestAHandshakeRevealsNothingAndCannotBeReused(t *testing.T) {
	place, first := Place{Rank: 1, Size: 2, Job: "the job's id", Secret: "the secret"}, &tapped{}
	testkit.Check(t, shake(t, place, func(conn net.Conn) {
		first.Conn = conn
		hub := newPeer(0, first)
		testkit.Check(t, place.answer(hub, testkit.Must(place.awaitChallenge(hub))(t)))
	}))
	if all := append(first.heard.Bytes(), first.said.Bytes()...); bytes.Contains(all, []byte(place.Job)) || bytes.Contains(all, []byte(place.Secret)) {
		t.Errorf("the handshake was %q", all)
	}
	err := shake(t, place, func(conn net.Conn) {
		hub := newPeer(0, conn)
		testkit.Must(hub.receiveGreeting())(t)
		testkit.Must(conn.Write(first.said.Bytes()))(t)
		testkit.Must(hub.receiveGreeting())(t)
	})
	if !errors.Is(err, errOtherSecret) {
		t.Errorf("an old hello gave %v", err)
	}
}

func TestRankZeroNeedsTheSecretToo(t *testing.T) {
	near, far := net.Pipe()
	testkit.CloseLater(t, near)
	go func() {
		caller := newPeer(0, far)
		hello, _ := caller.receiveGreeting()
		_ = caller.sendGreeting(greeting{Proof: Place{Job: "a"}.welcomeProof(greeting{}, hello)})
	}()
	if err := (Place{Job: "a", Secret: "s"}).answer(newPeer(0, near), greeting{}); !errors.Is(err, errOtherSecret) {
		t.Errorf("a welcome without the secret gave %v", err)
	}
}
