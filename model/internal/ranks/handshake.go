package ranks

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// In a handshake, rank 0 and a caller prove to each other that they have the job's id and secret, and send neither.
// Rank 0 speaks first, so that nothing is sent to another program that happens to have the port:
//
//	rank 0: a nonce, signed with the id
//	caller: its rank, size and nonce, signed with the id, the secret and rank 0's nonce
//	rank 0: both nonces, signed with the id and the secret
type greeting struct {
	Rank, Size int
	Nonce      string
	Proof      []byte
}

const mostGreetingBytes = 4096

// challengeTimeout is how long a caller waits for rank 0's first words.
var challengeTimeout = 5 * time.Second

var (
	errOtherJob    = errors.New("another job meets there (TRANSDUCER_PORT chooses another port)")
	errOtherSecret = errors.New("rank 0 has another secret: TRANSDUCER_SECRET must be the same for all ranks")
)

func sign(key string, parts ...any) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	_, _ = fmt.Fprintf(mac, "%#v", parts)
	return mac.Sum(nil)
}

func (p Place) challengeProof(nonce string) []byte { return sign(p.Job, "challenge", nonce) }

func (p Place) helloProof(challenge, hello greeting) []byte {
	return sign(p.Secret, "hello", p.Job, challenge.Nonce, hello.Nonce, hello.Rank, hello.Size)
}

func (p Place) welcomeProof(challenge, hello greeting) []byte {
	return sign(p.Secret, "welcome", p.Job, challenge.Nonce, hello.Nonce)
}

func (p *peer) sendGreeting(g greeting) error {
	data, err := json.Marshal(g)
	if err != nil {
		return err
	}
	return p.send(message{greetingKind, data})
}

func (p *peer) receiveGreeting() (g greeting, err error) {
	m, err := p.receive(mostGreetingBytes)
	if err == nil && (m.kind != greetingKind || json.Unmarshal(m.data, &g) != nil) {
		err = errForeign
	}
	return g, err
}

// challenge is rank 0's side. It returns what a caller of this job says of itself.
func (p Place) challenge(caller *peer) (hello greeting, err error) {
	challenge := greeting{Nonce: rand.Text()}
	challenge.Proof = p.challengeProof(challenge.Nonce)
	if err := caller.sendGreeting(challenge); err != nil {
		return hello, err
	}
	if hello, err = caller.receiveGreeting(); err != nil {
		return hello, err
	}
	if !hmac.Equal(hello.Proof, p.helloProof(challenge, hello)) {
		return hello, errors.Join(errOtherSecret, caller.sendGreeting(greeting{}))
	}
	return hello, caller.sendGreeting(greeting{Proof: p.welcomeProof(challenge, hello)})
}

// awaitChallenge begins a caller's side, and sends nothing.
func (p Place) awaitChallenge(hub *peer) (greeting, error) {
	usual := hub.silence
	defer func() { hub.silence = usual }()
	hub.silence = challengeTimeout
	challenge, err := hub.receiveGreeting()
	if err == nil && !hmac.Equal(challenge.Proof, p.challengeProof(challenge.Nonce)) {
		err = errOtherJob
	}
	return challenge, err
}

// answer ends a caller's side.
func (p Place) answer(hub *peer, challenge greeting) error {
	hello := greeting{Rank: p.Rank, Size: p.Size, Nonce: rand.Text()}
	hello.Proof = p.helloProof(challenge, hello)
	if err := hub.sendGreeting(hello); err != nil {
		return err
	}
	welcome, err := hub.receiveGreeting()
	if err == nil && !hmac.Equal(welcome.Proof, p.welcomeProof(challenge, hello)) {
		err = errOtherSecret
	}
	return err
}
