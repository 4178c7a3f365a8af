package ranks

import (
	"cmp"
	"context"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

// piecesLen bounds the values that all ranks together send at once.
const piecesLen = 1 << 21

// hostTransport copies tensors through the host, and sends them in pieces.
type hostTransport struct {
	group  *Group
	device kernels.Device
	piece  []float32

	sums    []*startedSum // whose memory later steps use again
	started int
}

// startedSum is a copy of a tensor that a goroutine sums, after the one before, while the device works on.
type startedSum struct {
	to     kernels.Tensor
	values []float32
	done   chan struct{}
	err    error
}

func (h *hostTransport) eachPiece(t kernels.Tensor, visit func(offset int, piece []float32) error) error {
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

func (h *hostTransport) StartAllReduce(_ context.Context, x kernels.Tensor) error {
	if h.started == len(h.sums) {
		h.sums = append(h.sums, &startedSum{})
	}
	s, earlier := h.sums[h.started], h.sums[:h.started]
	*s = startedSum{to: x, values: number.Resized(s.values, x.Rows*x.Cols), done: make(chan struct{})}
	if err := h.device.Read(number.View[byte](s.values), x.Buffer, x.Offset); err != nil {
		return err
	}
	h.started++
	go func() {
		defer close(s.done)
		if len(earlier) > 0 {
			<-earlier[len(earlier)-1].done
		}
		for piece := range slices.Chunk(s.values, piecesLen/h.group.Size) {
			if s.err = sum(h.group, reduceKind, piece); s.err != nil {
				return
			}
		}
	}()
	return nil
}

func (h *hostTransport) FinishAllReduces(context.Context) (err error) {
	for _, s := range h.sums[:h.started] {
		if <-s.done; err == nil && s.err == nil {
			s.err = h.device.Write(s.to.Buffer, s.to.Offset, number.View[byte](s.values))
		}
		err = cmp.Or(err, s.err)
	}
	h.started = 0
	return err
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

// Close does not wait for sums that a failed step has left. They end with the group.
func (*hostTransport) Close() error { return nil }
