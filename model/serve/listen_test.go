package serve

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
)

func TestOverloadAndDrain(t *testing.T) {
	r := start(t, Options{MaxQueue: 2})
	r.device.Lock()
	var clients sync.WaitGroup
	for range 2 {
		clients.Go(func() { r.post("/v1/recommend", r.request, 200, `"score"`) })
	}
	r.until(func() bool { return r.model.Stats().Calls == 2 })
	r.post("/v1/recommend", r.request, 429, `"code":"overloaded"`)
	r.get("/readyz", 200)
	r.stop()
	r.until(r.draining.Load)
	r.device.Unlock()
	clients.Wait()
	testkit.Check(t, r.ended())
}

func TestADrainingServerIsAliveButNotReady(t *testing.T) {
	r := start(t, Options{})
	r.Drain()
	r.get("/readyz", 503, "draining")
	r.get("/healthz", 200)
	r.post("/v1/recommend", r.request, 200)
}

func (d *held) fail(fault error) {
	d.Lock()
	defer d.Unlock()
	d.fault = fault
}

func TestALostDeviceFailsBothProbes(t *testing.T) {
	r := open(t, Options{}).mount()
	r.device.fail(errors.New("a passing fault"))
	r.post("/v1/recommend", r.request, 500, "a passing fault")
	r.device.fail(nil)
	r.get("/healthz", 200)
	r.get("/readyz", 200)
	r.post("/v1/recommend", r.request, 200)

	r.device.fail(fmt.Errorf("an illegal address: %w", kernels.ErrDeviceLost))
	r.post("/v1/recommend", r.request, 500, "an illegal address")
	r.device.fail(nil)
	r.get("/healthz", 503, "device_lost")
	r.get("/readyz", 503, "device_lost")
}

func TestALostDeviceEndsServing(t *testing.T) {
	r := open(t, Options{})
	r.serveGated().unlock()
	r.device.fail(fmt.Errorf("an illegal address: %w", kernels.ErrDeviceLost))
	testkit.Fails(t, r.Model().Warm(t.Context()), "an illegal address") // no route has seen it
	if err := r.ended(); !errors.Is(err, kernels.ErrDeviceLost) {
		t.Errorf("serving ended with %v", err)
	}
}

// gated is a listener that reports its closing, and accepts nothing until it is unlocked or the server stops.
type gated struct {
	*net.TCPListener
	open, closed chan struct{}
	opening      sync.Once
}

func (r *running) serveGated() *gated {
	listener := testkit.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(r.t)
	g := &gated{TCPListener: listener, open: make(chan struct{}), closed: make(chan struct{})}
	r.serve(g)
	return g
}

func (g *gated) unlock() { g.opening.Do(func() { close(g.open) }) }

func (g *gated) Accept() (net.Conn, error) {
	<-g.open
	return g.TCPListener.Accept()
}

func (g *gated) SetDeadline(deadline time.Time) error {
	defer g.unlock()
	return g.TCPListener.SetDeadline(deadline)
}

func (g *gated) Close() error {
	defer close(g.closed)
	defer g.unlock()
	return g.TCPListener.Close()
}

func TestStoppingAnswersARequestOnAKeptConnection(t *testing.T) {
	r := open(t, Options{})
	listener := r.serveGated()
	listener.unlock()
	kept, unused := r.begin(len(r.request), r.request), r.begin(len(r.request), r.request)
	if r.receive(kept, 200) || r.receive(unused, 200) {
		t.Fatal("a connection is not kept")
	}
	r.stop()
	<-listener.closed
	time.Sleep(20 * time.Millisecond) // as if the request were on its way
	if r.send(kept, len(r.request), r.request); !r.receive(kept, 200) {
		t.Error("the client is not told to close its connection")
	}
	testkit.Check(t, r.ended())
}

func TestStoppingAnswersTheBacklog(t *testing.T) {
	r := open(t, Options{})
	r.serveGated()
	waiting := []net.Conn{r.begin(len(r.request), r.request), r.begin(len(r.request), r.request)}
	r.stop()
	for _, connection := range waiting {
		r.receive(connection, 200)
	}
	testkit.Check(t, r.ended())
}

func TestStoppingUnderLoadResetsNothing(t *testing.T) {
	const clients = 32
	r := start(t, Options{DrainDelay: 20 * time.Millisecond})
	var asking sync.WaitGroup
	var answered atomic.Int64
	for range clients {
		connection := r.begin(len(r.request), r.request)
		asking.Add(1)
		go func() {
			defer asking.Done()
			for !r.receive(connection, 200) {
				answered.Add(1)
				r.send(connection, len(r.request), r.request)
			}
		}()
	}
	r.until(func() bool { return answered.Load() > 4*clients })
	r.stop()
	asking.Wait()
}
