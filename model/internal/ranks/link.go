package ranks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model/internal/nccl"
)

// Link moves tensors among the devices of a group. It is the OverlappingRanks of package layers.
type Link struct {
	group     *Group
	transport transport
}

// transport takes tensors as lists of 4-byte elements.
type transport interface {
	AllReduce(ctx context.Context, x kernels.Tensor) error
	StartAllReduce(ctx context.Context, x kernels.Tensor) error
	FinishAllReduces(ctx context.Context) error
	AllGather(ctx context.Context, own, all kernels.Tensor) error
	Close() error
}

// Connect links the ranks' devices: GPUs by NCCL, and CPUs by the group's own connections.
func Connect(group *Group, device kernels.Device) (*Link, error) {
	kinds, err := group.Gather([]byte(strings.Split(device.Info().ID, ":")[0]))
	if err != nil {
		return nil, err
	}
	if other := slices.IndexFunc(kinds, func(kind []byte) bool { return string(kind) != string(kinds[0]) }); other >= 0 {
		return nil, fmt.Errorf("%w: rank 0 trains on %s and rank %d on %s; choose one with Options.Device", kernels.ErrInvalid, kinds[0], other, kinds[other])
	}
	if string(kinds[0]) == "cpu" || group.Size == 1 {
		return &Link{group, &hostTransport{group: group, device: device}}, nil
	}
	comm, err := nccl.Open(group.alive, device, group.Rank, group.Size, func(id []byte) ([]byte, error) {
		ids, err := group.Gather(id)
		if err != nil {
			return nil, err
		}
		return ids[0], nil
	})
	if err != nil {
		return nil, err
	}
	return &Link{group, comm}, nil
}

// Close ends the link. Call it before closing the device.
func (l *Link) Close() error { return l.transport.Close() }

// Counts returns every rank's count, in the order of the ranks.
func (l *Link) Counts(own int) ([]int, error) {
	sums := make([]float64, l.group.Size)
	sums[l.group.Rank] = float64(own)
	err := l.group.Sum(sums)
	counts := make([]int, len(sums))
	for rank, count := range sums {
		counts[rank] = int(count)
	}
	return counts, err
}

// AllReduce replaces x, which is F32, with its sum over the ranks.
func (l *Link) AllReduce(x kernels.Tensor) error { return l.reduce(x, l.transport.AllReduce) }

// StartAllReduce begins an AllReduce that the device's later operations do not wait for.
func (l *Link) StartAllReduce(x kernels.Tensor) error { return l.reduce(x, l.transport.StartAllReduce) }

// FinishAllReduces returns once all that were started have their sums on the device.
func (l *Link) FinishAllReduces() error { return l.transport.FinishAllReduces(l.group.alive) }

func (l *Link) reduce(x kernels.Tensor, call func(context.Context, kernels.Tensor) error) error {
	if x.Type != kernels.F32 || !isList(x) {
		return fmt.Errorf("%w: AllReduce takes F32 with no gaps, not %v with stride %d", kernels.ErrInvalid, x, x.Stride)
	}
	return call(l.group.alive, x)
}

// AllGather fills all with each rank's own in turn.
func (l *Link) AllGather(own, all kernels.Tensor) error {
	if !isList(own) || !isList(all) || all.Bytes() != l.group.Size*own.Bytes() {
		return fmt.Errorf("%w: AllGather cannot fill %v with %d of %v", kernels.ErrInvalid, all, l.group.Size, own)
	}
	return l.transport.AllGather(l.group.alive, own, all)
}

func isList(t kernels.Tensor) bool {
	return t.Present() && t.Bytes() == t.Rows*t.Cols*kernels.F32.Size()
}
