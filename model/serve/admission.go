package serve

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/transducer/transducer/model"
)

// The memory that a request is taken to need, from its decoding to its encoded reply.
const (
	bytesPerEvent     = 256  // decoded, sorted, resolved and perhaps reported as unknown
	bytesPerID        = 128  // of a filter
	bytesPerItem      = 512  // of the reply
	bytesPerCandidate = 256  // that a chain passes to its ranker
	bytesPerRequest   = 2048 // of a batch
	bodyCopies        = 3    // its text is copied into ids, and may be repeated in the reply

	// ownBytes are each request's own, so that large requests cannot crowd out ordinary ones.
	ownBytes = 128 << 10
)

var (
	errNoPlace  = model.ErrOverloaded
	errNoMemory = fmt.Errorf("%w, and they hold all the memory for requests", errNoPlace)
)

// admission counts the requests in progress, and the memory that they share.
type admission struct {
	maxRequests, maxBytes int64
	requests, bytes       atomic.Int64
	atStore               atomic.Int64 // of the requests
}

// ticket is one request's place, and its memory.
type ticket struct {
	admission *admission
	bytes     int64
	atStore   bool
}

// enter returns nil if there is no place.
func (a *admission) enter() *ticket {
	if !addBelow(&a.requests, 1, a.maxRequests) {
		return nil
	}
	return &ticket{admission: a}
}

// addBelow adds to a count unless it has reached the limit.
func addBelow(count *atomic.Int64, more, limit int64) bool {
	for {
		now := count.Load()
		if now >= limit {
			return false
		}
		if count.CompareAndSwap(now, now+more) {
			return true
		}
	}
}

// enterStore keeps a quarter of the places from requests that wait for the store, so that one that hangs cannot hold up the others.
func (t *ticket) enterStore() error {
	a := t.admission
	if t.atStore = t.atStore || addBelow(&a.atStore, 1, a.maxRequests-a.maxRequests/4); !t.atStore {
		return &storeError{errors.New("too many requests are waiting for it")}
	}
	return nil
}

func (t *ticket) leaveStore() {
	if t.atStore {
		t.atStore = false
		t.admission.atStore.Add(-1)
	}
}

func shared(bytes int64) int64 { return max(bytes-ownBytes, 0) }

// reserve takes more memory if other requests hold less than the limit. So the total can pass
// the limit by one request, and no legal request is too large to be admitted.
func (t *ticket) reserve(bytes int) error { return t.reserveBelow(t.admission.maxBytes, bytes) }

func (t *ticket) reserveBelow(limit int64, bytes int) error {
	held := shared(t.bytes)
	if more := shared(t.bytes+int64(bytes)) - held; more > 0 && !addBelow(&t.admission.bytes, more, limit+held) {
		return errNoMemory
	}
	t.bytes += int64(bytes)
	return nil
}

// settle replaces the estimate with what the request still holds. One that was not admitted holds nothing.
func (t *ticket) settle(bytes int) {
	if t == nil {
		return
	}
	if more := shared(int64(bytes)) - shared(t.bytes); more != 0 {
		t.admission.bytes.Add(more)
	}
	t.bytes = int64(bytes)
}

func (t *ticket) leave() {
	if t != nil {
		t.leaveStore()
		t.settle(0)
		t.admission.requests.Add(-1)
	}
}

// meteredBody reserves a body's bytes as they arrive, so a slow client holds only what it has sent. Bodies
// stop at half of the limit, or they could leave no memory for any of them to be decoded.
type meteredBody struct {
	body   io.Reader
	ticket *ticket
}

func (m meteredBody) Read(buffer []byte) (int, error) {
	n, err := m.body.Read(buffer)
	if refused := m.ticket.reserveBelow((m.ticket.admission.maxBytes+1)/2, n); refused != nil {
		return 0, refused
	}
	return n, err
}
