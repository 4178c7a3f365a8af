// Package nccl sums and gathers tensors across GPUs with NVIDIA's library, which it opens at run time.
// NCCL itself waits for ever for a rank that has died, so every call here is watched.
package nccl

import (
	"context"
	"errors"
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
	use     func(calls func(stream uintptr) error) error
	address func(kernels.Tensor) (uintptr, error)
	wait    func() error
}

// Comm is one rank's communicator. Its calls return when their result is on the device,
// or with the cause of their context if that ends first.
type Comm struct {
	*library
	card
	patience time.Duration
	handle   uintptr // 0 before it opens and after it ends
}

// Open joins size ranks. share must return the id that rank 0 gives it.
func Open(ctx context.Context, device kernels.Device, rank, size int, share func(id []byte) ([]byte, error)) (*Comm, error) {
	c := &Comm{patience: patience, card: card{
		use:     func(calls func(uintptr) error) error { return cuda.Use(device, calls) },
		address: func(t kernels.Tensor) (uintptr, error) { return cuda.Address(device, t) },
		wait:    device.Wait,
	}}
	return c, c.open(ctx, rank, size, share)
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
	var handle uintptr
	err = c.watch(ctx, func() error {
		return c.use(func(uintptr) (err error) {
			handle, err = c.initRank(size, id, rank)
			return err
		})
	})
	if err == nil {
		c.handle = handle
	}
	return err
}

// AllReduce replaces x, a list of F32, with its sum over the ranks.
func (c *Comm) AllReduce(ctx context.Context, x kernels.Tensor) error {
	return c.collective(ctx, "ncclAllReduce", x, x, float32Type, sumOperation)
}

// AllGather fills all with each rank's own in turn. Both are lists of 4-byte elements.
func (c *Comm) AllGather(ctx context.Context, own, all kernels.Tensor) error {
	return c.collective(ctx, "ncclAllGather", own, all, int32Type)
}

// collective calls name(from, to, count, settings…, comm, stream).
func (c *Comm) collective(ctx context.Context, name string, from, to kernels.Tensor, settings ...uintptr) error {
	if c.handle == 0 {
		return errAborted
	}
	source, sourceErr := c.address(from)
	target, targetErr := c.address(to)
	if err := errors.Join(sourceErr, targetErr); err != nil || from.Bytes() == 0 {
		return err
	}
	args := append(append([]uintptr{source, target, uintptr(from.Rows * from.Cols)}, settings...), c.handle)
	return c.watch(ctx, func() error {
		if err := c.use(func(stream uintptr) error { return c.call(name, append(args, stream)...) }); err != nil {
			return err
		}
		return c.wait()
	})
}

// watch runs work, and aborts the communicator if that fails, the network does, or ctx ends.
func (c *Comm) watch(ctx context.Context, work func() error) (err error) {
	done := start(work)
	poll := time.NewTicker(c.patience / 5)
	defer poll.Stop()
	for err == nil {
		select {
		case err = <-done:
			if err == nil {
				return nil
			}
		case <-poll.C:
			err = c.networkError()
		case <-ctx.Done():
			if finished, err := c.await(done); finished && err == nil {
				return nil
			}
			err = context.Cause(ctx)
		}
	}
	if c.handle != 0 {
		_ = c.end("ncclCommAbort") // stops the kernel that work waits for
		_, _ = c.await(done)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx) // it names the rank
	}
	return err
}

// start runs work on a goroutine that can be left behind. The channel gives its error, and then nil.
func start(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		done <- work()
		close(done)
	}()
	return done
}

func (c *Comm) await(done <-chan error) (finished bool, err error) {
	select {
	case err := <-done:
		return true, err
	case <-time.After(c.patience):
		return false, nil
	}
}

func (c *Comm) networkError() error {
	if c.handle == 0 {
		return nil
	}
	var result int32
	if err := c.call("ncclCommGetAsyncError", c.handle, uintptr(unsafe.Pointer(&result))); err != nil {
		return err
	}
	return c.failure("the connection between the GPUs", result)
}

func (c *Comm) end(name string) error {
	handle := c.handle
	c.handle = 0
	_, err := c.await(start(func() error { return c.use(func(uintptr) error { return c.call(name, handle) }) }))
	return err
}

// Close frees the communicator.
func (c *Comm) Close() error {
	if c.handle == 0 {
		return nil
	}
	return c.end("ncclCommDestroy")
}
