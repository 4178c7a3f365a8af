// Package nccl sums and gathers tensors across GPUs with NVIDIA's library, which it opens at run time.
//
// NCCL itself waits for ever for a rank that has died, until its communicator is aborted. That is safe only
// for a nonblocking communicator that no thread is calling, so each has one thread that makes all its calls.
package nccl

import (
	"context"
	"errors"
	"runtime"
	"time"
	"unsafe"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda"
)

// patience is how long a call may go on once a rank has left, which may have finished that same call.
const patience = 5 * time.Second

var errAborted = errors.New("NCCL was stopped by an earlier failure")

// card is what a Comm needs of its device.
type card struct {
	use     streamUser
	address func(kernels.Tensor) (uintptr, error)
	wait    func() error
	side    sideStream
}

// sideStream is a [cuda.SideStream].
type sideStream interface {
	Use(calls func(stream uintptr) error) error
	Join() error
	Close() error
}

// Comm is one rank's communicator. Its calls, but for StartAllReduce, return when their result is on the device,
// or with the cause of their context if that ends first.
type Comm struct {
	*library
	card
	patience time.Duration
	thread   chan func()     // nil before it opens and after it ends
	handle   uintptr         // only the thread uses it
	waiting  <-chan struct{} // closed once no goroutine waits for the device
	started  bool            // whether the side stream may have a sum that nothing has waited for
}

// Open joins size ranks. share must return the id that rank 0 gives it.
func Open(ctx context.Context, device kernels.Device, rank, size int, share func(id []byte) ([]byte, error)) (*Comm, error) {
	side, err := cuda.NewSideStream(device)
	if err != nil {
		return nil, err
	}
	c := &Comm{patience: patience, card: card{
		use:     func(calls func(uintptr) error) error { return cuda.Use(device, calls) },
		address: func(t kernels.Tensor) (uintptr, error) { return cuda.Address(device, t) },
		wait:    device.Wait,
		side:    side,
	}}
	if err := c.open(ctx, rank, size, share); err != nil {
		return nil, errors.Join(err, side.Close())
	}
	return c, nil
}

func (c *Comm) open(ctx context.Context, rank, size int, share func([]byte) ([]byte, error)) (err error) {
	if c.library, err = load(); err != nil {
		return err
	}
	var id uniqueID
	if rank == 0 {
		if err := c.use(func(uintptr) error { return c.call("ncclGetUniqueId", uintptr(unsafe.Pointer(&id))) }); err != nil {
			return err
		}
	}
	shared, err := share(id.bytes())
	if err != nil {
		return err
	}
	copy(id.bytes(), shared)
	c.thread = startThread()
	return c.guard(ctx, func(ctx context.Context) error {
		return c.complete(ctx, c.use, func(uintptr) error { return c.initRank(&c.handle, size, id, rank) })
	})
}

// AllReduce replaces x, a list of F32, with its sum over the ranks.
func (c *Comm) AllReduce(ctx context.Context, x kernels.Tensor) error {
	if err := c.queue(ctx, c.use, "ncclAllReduce", x, x, float32Type, sumOperation); err != nil {
		return err
	}
	return c.guard(ctx, c.awaitDevice)
}

// StartAllReduce queues an AllReduce on the side stream, behind the device's operations so far.
func (c *Comm) StartAllReduce(ctx context.Context, x kernels.Tensor) error {
	c.started = true
	return c.queue(ctx, c.side.Use, "ncclAllReduce", x, x, float32Type, sumOperation)
}

// FinishAllReduces waits for those.
func (c *Comm) FinishAllReduces(ctx context.Context) error {
	if c.thread == nil {
		return errAborted
	}
	c.started = false
	return c.guard(ctx, func(ctx context.Context) error {
		if err := c.side.Join(); err != nil {
			return err
		}
		return c.awaitDevice(ctx)
	})
}

// AllGather fills all with each rank's own in turn. Both are lists of 4-byte elements.
func (c *Comm) AllGather(ctx context.Context, own, all kernels.Tensor) error {
	if err := c.queue(ctx, c.use, "ncclAllGather", own, all, int32Type); err != nil {
		return err
	}
	return c.guard(ctx, c.awaitDevice)
}

// streamUser runs calls with a stream, as [cuda.Use] does.
type streamUser func(calls func(stream uintptr) error) error

// queue calls name(from, to, count, settings…, comm, stream), and returns once its kernel is on the stream.
func (c *Comm) queue(ctx context.Context, use streamUser, name string, from, to kernels.Tensor, settings ...uintptr) error {
	if c.thread == nil {
		return errAborted
	}
	source, sourceErr := c.address(from)
	target, targetErr := c.address(to)
	if err := errors.Join(sourceErr, targetErr); err != nil || from.Bytes() == 0 {
		return err
	}
	args := append([]uintptr{source, target, uintptr(from.Rows * from.Cols)}, settings...)
	return c.guard(ctx, func(ctx context.Context) error {
		return c.complete(ctx, use, func(stream uintptr) error { return c.call(name, append(args, c.handle, stream)...) })
	})
}

// guard runs work with a context that outlasts ctx by the patience, and aborts the communicator if it fails.
func (c *Comm) guard(ctx context.Context, work func(context.Context) error) error {
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(c.patience, cancel) })()
	err := work(patient)
	if err == nil {
		return nil
	}
	_ = c.end("ncclCommAbort")
	select {
	case <-ctx.Done():
		return context.Cause(ctx) // it names the rank
	case <-time.After(c.patience / 5): // NCCL may be the first to miss it
		return err
	}
}

// complete makes a call, and waits until NCCL no longer has it in progress.
func (c *Comm) complete(ctx context.Context, use streamUser, call func(stream uintptr) error) error {
	const spinning, pause = 2 * time.Millisecond, time.Millisecond // a launch takes less than any sleep
	return c.onThread(ctx, func() error {
		err := use(call)
		for began := time.Now(); errors.Is(err, errInProgress); err = c.state() {
			if ctx.Err() != nil {
				return ctx.Err()
			} else if time.Since(began) > spinning {
				time.Sleep(pause)
			}
		}
		return err
	})
}

// awaitDevice waits for the stream, which never ends if the network fails.
func (c *Comm) awaitDevice(ctx context.Context) error {
	var result error
	done := make(chan struct{})
	c.waiting = done
	go func() {
		defer close(done)
		result = c.wait()
	}()
	poll := time.NewTicker(c.patience / 5)
	defer poll.Stop()
	for finished := false; !finished; {
		select {
		case <-done:
			if finished = true; result != nil {
				return result
			}
		case <-poll.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		// At the end too, since a kernel may give up early, with a wrong result.
		if err := c.onThread(ctx, c.state); err != nil && !errors.Is(err, errInProgress) {
			return err
		}
	}
	return nil
}

func (c *Comm) state() error {
	var result int32
	if err := c.call("ncclCommGetAsyncError", c.handle, uintptr(unsafe.Pointer(&result))); err != nil {
		return err
	}
	return c.failure("the connection between the GPUs", result)
}

// startThread runs functions in turn on one thread, where NCCL keeps the state of a call in progress.
func startThread() chan func() {
	thread := make(chan func())
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for work := range thread {
			work()
		}
	}()
	return thread
}

// onThread runs work once the thread is free. If ctx ends first, work is dropped or left behind.
func (c *Comm) onThread(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	select {
	case c.thread <- func() { done <- work() }:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// end frees the communicator with the named call. An abort also stops the kernel that the device waits for.
func (c *Comm) end(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*c.patience)
	defer cancel()
	err := c.onThread(ctx, func() error {
		if c.handle == 0 { // it never opened
			return nil
		}
		return c.use(func(uintptr) error { return c.call(name, c.handle) })
	})
	close(c.thread)
	if c.thread = nil; c.waiting != nil {
		select {
		case <-c.waiting:
		case <-ctx.Done():
		}
	}
	if errors.Is(err, errInProgress) || errors.Is(err, context.DeadlineExceeded) {
		return nil // what is left goes with the process
	}
	return err
}

// Close frees the communicator, once it has sent what the others still need.
func (c *Comm) Close() error { return errors.Join(c.leave(), c.side.Close()) }

func (c *Comm) leave() error {
	if c.thread == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.patience)
	defer cancel()
	if c.started || c.complete(ctx, c.use, func(uintptr) error { return c.call("ncclCommFinalize", c.handle) }) != nil {
		return c.end("ncclCommAbort") // a step has failed or another rank has left first, which spoils none of our results
	}
	return c.end("ncclCommDestroy")
}
