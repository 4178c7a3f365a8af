package ranks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model/internal/nccl"
)

// Link moves tensors among the devices of a group. It is the Ranks of package layers.
type Link struct {
	group     *Group
	transport transport
}

// transport takes tensors as lists of 4-byte elements.
type transport interface {
	AllReduce(ctx context.Context, x kernels.Tensor) error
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
func (l *Link) AllReduce(x kernels.Tensor) error {
	if x.Type != kernels.F32 || !isList(x) {
		return fmt.Errorf("%w: AllReduce takes F32 with no gaps, not %v with stride %d", kernels.ErrInvalid, x, x.Stride)
	}
	return l.transport.AllReduce(l.group.alive, x)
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

// hostTransport copies tensors through the host in pieces, so that it needs little memory.
type hostTransport struct {
	group  *Group
	device kernels.Device
	piece  []float32
}

func (h *hostTransport) eachPiece(t kernels.Tensor, visit func(offset int, piece []float32) error) error {
	const piecesLen = 1 << 21 // of all ranks together
	if h.piece == nil {
		h.piece = make([]float32, piecesLen/h.group.Size)
	}
	size := kernels.F32.Size()
	for offset := 0; offset < t.Bytes(); offset += len(h.piece) * size {
		piece := h.piece[:min(len(h.piece), (t.Bytes()-offset)/size)]
		if err := h.device.Read(number.View[byte](piece), t.Buffer, t.Offset+offset); err != nil {
			return err
		}
		if err := visit(offset, piece); err != nil {
			return err
		}
	}
	return nil
}

func (h *hostTransport) AllReduce(_ context.Context, x kernels.Tensor) error {
	return h.eachPiece(x, func(offset int, piece []float32) error {
		if err := sum(h.group, reduceKind, piece); err != nil {
			return err
		}
		return h.device.Write(x.Buffer, x.Offset+offset, number.View[byte](piece))
	})
}

func (h *hostTransport) AllGather(_ context.Context, own, all kernels.Tensor) error {
	return h.eachPiece(own, func(offset int, piece []float32) error {
		pieces, err := h.group.Gather(number.View[byte](piece))
		for rank := 0; rank < len(pieces) && err == nil; rank++ {
			err = h.device.Write(all.Buffer, all.Offset+rank*own.Bytes()+offset, pieces[rank])
		}
		return err
	})
}

func (*hostTransport) Close() error { return nil }
