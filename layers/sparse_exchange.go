package layers

import (
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// exchange replaces the gradient with its sum over the ranks. Each rank starts from nothing
// and adds all in one order, its own among them, so that all end with the same bits.
func (s *sparseTable) exchange(ranks Ranks) error {
	own, err := kernels.Download[int32](s.device, s.set.Count)
	if err != nil {
		return err
	}
	counts, err := ranks.Counts(int(own[0]))
	if err != nil {
		return err
	}
	most := slices.Max(counts)
	if err := s.receive(ranks, len(counts), most); err != nil {
		return err
	}
	if err := s.device.Zero(kernels.Zero{X: s.param.grad, Live: s.set.Count}); err != nil {
		return err
	}
	if err := s.emptySet(); err != nil {
		return err
	}
	for rank, count := range counts {
		ids, places := s.inbox.ids.SliceCols(rank*most, count), s.inbox.places.SliceCols(0, count)
		if err := s.device.ClaimRows(kernels.ClaimRows{Set: s.set, TableRows: s.param.master.Rows, IDs: listAsColumn(ids), Places: listAsColumn(places)}); err != nil {
			return err
		}
		values := s.inbox.values.SliceRows(rank*most, count).SliceCols(0, s.param.grad.Cols)
		if err := s.device.AddRows(kernels.AddRows{Rows: kernels.SparseRows{IDs: places, Values: values}, Table: s.param.grad}); err != nil {
			return err
		}
	}
	return nil
}

// receive fills the inbox with the first rows of every rank's gradient, and their ids.
func (s *sparseTable) receive(ranks Ranks, size, rows int) (err error) {
	if rows > s.set.IDs.Cols {
		return invalidf("another rank has %d rows of %s, and this one has room for %d", rows, s.param.Name, s.set.IDs.Cols)
	}
	values, inbox := s.param.grad.SliceRows(0, rows).SliceCols(0, s.param.grad.Stride), &s.inbox
	if inbox.places.Cols < max(rows, 1) {
		s.received.Free()
		room := graph.Capacity(rows)
		if inbox.values, err = s.received.NewTensor(kernels.F32, size*room, values.Cols); err == nil {
			inbox.ids, err = s.received.NewTensor(kernels.I32, 1, size*room)
		}
		if inbox.places = (kernels.Tensor{}); err == nil {
			inbox.places, err = s.received.NewTensor(kernels.I32, 1, room)
		}
		if err != nil {
			return err
		}
	}
	if err := ranks.AllGather(s.set.IDs.SliceCols(0, rows), inbox.ids.SliceCols(0, size*rows)); err != nil {
		return err
	}
	return ranks.AllGather(values, inbox.values.SliceRows(0, size*rows))
}
