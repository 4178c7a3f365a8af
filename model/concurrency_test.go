package model_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
)

// gated is a CPU that passes for a GPU, so that batches overlap, and gives results only once its gate is open.
type gated struct {
	kernels.Device
	gate  chan struct{}
	fault atomic.Bool
}

func (d *gated) Info() kernels.Info {
	info := d.Device.Info()
	info.ID = "gated"
	return info
}

func (d *gated) Read(dst []byte, src kernels.Buffer, offset int) error {
	if <-d.gate; d.fault.Swap(false) {
		panic("a fault")
	}
	return d.Device.Read(dst, src, offset)
}

func (d *gated) ReadDuring(dst []byte, src kernels.Buffer, offset int, meanwhile func()) error {
	err := d.Read(dst, src, offset)
	meanwhile()
	return err
}

// stalled is a model whose first call is held on the device.
type stalled struct {
	subject
	device *gated
	first  *pending
}

func whileStalled(t *testing.T, maxQueue int, run func(t *testing.T, m stalled)) {
	threads := runtime.GOMAXPROCS(1) // a device's other threads spin by the clock, which a bubble stops
	host := cpu.New()
	runtime.GOMAXPROCS(threads)
	snapshot := trained(t, smallConfig(t), true)
	testkit.CloseLater(t, host)
	synctest.Test(t, func(t *testing.T) {
		device := &gated{Device: host, gate: make(chan struct{})}
		m := stalled{subject: subject{testkit.Must(snapshot.Open(model.Options{Backend: device, MaxQueue: maxQueue}))(t), t, device}, device: device}
		testkit.CloseLater(t, m)
		m.first = m.start(t.Context(), model.Request{History: randomHistory(0, 3)})
		run(t, m)
	})
}

type pending struct {
	reply model.Reply
	err   error
	ended bool
}

// start returns once the call has gone as far as it can.
func (m stalled) start(ctx context.Context, request model.Request) *pending {
	p := &pending{}
	go func() {
		if request.Candidates != nil {
			p.reply, p.err = m.Score(ctx, request, nil)
		} else {
			p.reply, p.err = m.Recommend(ctx, request)
		}
		p.ended = true
	}()
	synctest.Wait()
	return p
}

func (m stalled) resume() {
	close(m.device.gate)
	synctest.Wait()
}

func TestWaitingCallsMergeByKind(t *testing.T) {
	whileStalled(t, 0, func(t *testing.T, m stalled) {
		started, requests := time.Now(), jaggedRequests(30, 40)
		var calls []*pending
		for i := range requests {
			if i%3 == 0 {
				requests[i].Candidates = []string{itemID(i), itemID(i + 1)}
			}
			calls = append(calls, m.start(t.Context(), requests[i]))
		}
		m.resume()
		if stats := m.Stats(); stats.Batches != 3 || stats.Requests != 31 || stats.Calls != 0 || time.Since(started) != 0 {
			t.Errorf("got %+v after %v, want the first call, the scores and the rest, with no timer", stats, time.Since(started))
		}
		for i, call := range calls {
			testkit.Check(t, call.err)
			m.same(call.reply, m.start(t.Context(), requests[i]).reply)
		}
	})
}

func TestALargeBatchLetsOthersThrough(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8)) // enough for helpers to stay awake
	whileStalled(t, 0, func(t *testing.T, m stalled) {
		requests := jaggedRequests(700, 200)
		var replies []model.Reply
		go func() { replies, _ = m.RecommendBatch(t.Context(), requests) }()
		synctest.Wait()
		single := m.start(t.Context(), requests[699])
		for range 3 { // the first call, the batch's first part, and the single call with the second
			m.device.gate <- struct{}{}
		}
		if synctest.Wait(); !single.ended || replies != nil {
			t.Errorf("the single call has ended: %v; the batch has %d replies", single.ended, len(replies))
		}
		m.resume()
		m.same(replies[699], single.reply)
	})
}

func TestDeadlinesAndOverload(t *testing.T) {
	whileStalled(t, 3, func(t *testing.T, m stalled) {
		request := model.Request{History: randomHistory(1, 5)}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		late, patient, refused := m.start(ctx, request), m.start(t.Context(), request), m.start(t.Context(), request)
		time.Sleep(time.Second)
		if synctest.Wait(); !errors.Is(late.err, context.DeadlineExceeded) || patient.ended || !errors.Is(refused.err, model.ErrOverloaded) {
			t.Errorf("got %v, %v and %v", late.err, patient.err, refused.err)
		}
		if m.resume(); m.Stats().Requests != 2 {
			t.Errorf("got %+v, want no work for the call that gave up", m.Stats())
		}
		m.same(patient.reply, m.ask(request))
	})
}

func TestCloseDrains(t *testing.T) {
	whileStalled(t, 0, func(t *testing.T, m stalled) {
		request := model.Request{History: randomHistory(1, 5)}
		queued, closed := m.start(t.Context(), request), false
		go func() { closed = m.Close() == nil }()
		synctest.Wait()
		if refused := m.start(t.Context(), request); closed || !errors.Is(refused.err, model.ErrClosed) {
			t.Errorf("closed early: %v; a later call gives %v", closed, refused.err)
		}
		if m.resume(); !closed || len(m.first.reply.Items) != 10 || len(queued.reply.Items) != 10 {
			t.Errorf("closed: %v; the calls give %v and %v", closed, m.first.err, queued.err)
		}
	})
}

func TestAFaultEndsOnlyItsBatch(t *testing.T) {
	whileStalled(t, 0, func(t *testing.T, m stalled) {
		next := m.start(t.Context(), model.Request{History: randomHistory(1, 5)})
		m.device.fault.Store(true)
		if m.resume(); m.first.err == nil || !strings.Contains(m.first.err.Error(), "a fault") || len(next.reply.Items) != 10 {
			t.Errorf("got %v and %v", m.first.err, next.err)
		}
	})
}

func TestReloadsUnderLoad(t *testing.T) {
	other := smallConfig(t)
	other.Dim, other.Blocks = 16, 1
	snapshots := []*model.Snapshot{trained(t, smallConfig(t), true), trained(t, other, true, "more", "items")}
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		request, want := model.Request{User: "u", History: randomHistory(1, 6)}, map[string]model.Reply{}
		m := subject{open(t, snapshots[0], device), t, device}
		round := func(reloads int) (host uint64, held int) {
			var callers sync.WaitGroup
			var stop atomic.Bool
			for range 4 {
				callers.Go(func() {
					for !stop.Load() && !t.Failed() {
						reply, err := m.Recommend(t.Context(), request)
						if err != nil {
							t.Error(err)
						}
						m.same(reply, want[reply.Model])
					}
				})
			}
			for i := range reloads {
				if err := m.Replace(snapshots[i%2]); err != nil {
					t.Error(err)
				}
			}
			stop.Store(true)
			callers.Wait()
			testkit.Check(t, m.Replace(snapshots[0]))
			var memory runtime.MemStats
			runtime.GC()
			runtime.GC() // which empties the pools
			runtime.ReadMemStats(&memory)
			return memory.HeapAlloc, device.Allocated()
		}
		for _, snapshot := range snapshots {
			testkit.Check(t, m.Replace(snapshot))
			want[snapshot.Describe().ID] = m.ask(request)
		}
		hostBefore, heldBefore := round(30)
		const slack = 1 << 20 // the weights of 500 models are 10 MiB at least
		if host, held := round(500); host > hostBefore+slack || held > heldBefore+slack {
			t.Errorf("the host went from %d to %d bytes, and the device from %d to %d", hostBefore, host, heldBefore, held)
		}
	})
}

func TestAFailedReloadChangesNothing(t *testing.T) {
	snapshot := trained(t, smallConfig(t), true)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		spy, request := &kerneltest.Spy{Device: device}, model.Request{History: randomHistory(1, 6)}
		m := subject{open(t, snapshot, spy), t, device}
		want, held := m.ask(request), device.Allocated()
		spy.Limit = held + 20_000
		if _, found := errors.AsType[*kernels.OutOfMemoryError](m.Replace(snapshot)); !found || device.Allocated() != held {
			t.Errorf("no memory is not the error, or %d bytes stay", device.Allocated()-held)
		}
		if err := m.Reload("concurrency_test.go"); err == nil {
			t.Error("a file that is no model was loaded")
		}
		kerneltest.Refused(t, m.Replace(nil), "no model")
		kerneltest.Refused(t, m.Replace(new(model.Snapshot)), "no model")
		m.same(m.ask(request), want)
		testkit.Check(t, m.Close())
		if err := m.Replace(snapshot); !errors.Is(err, model.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestWarmRunsOneBatch(t *testing.T) {
	for name, snapshot := range cachedModels(t) {
		m := testkit.Must(snapshot.Open(model.Options{Device: "cpu"}))(t)
		testkit.CloseLater(t, m)
		if err := m.Warm(t.Context()); err != nil || m.Stats().Batches != 1 {
			t.Errorf("%s: got %v and %+v", name, err, m.Stats())
		}
	}
}
