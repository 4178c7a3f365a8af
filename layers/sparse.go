package layers

import (
	"math/rand/v2"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

const (
	// adagradEps only keeps a row whose gradient is zero from dividing by it.
	adagradEps = 1e-10
	// mostSparseRows keeps a set's buckets within a tensor's dimensions.
	mostSparseRows = 1 << 28
)

// sparseTable trains a table of which an update touches few rows. Only the master weights and
// Adagrad's sums have a row for each id. The parameter's value and gradient, which layers use,
// are compact tables with a row for each id in the set.
type sparseTable struct {
	device     kernels.Device
	param      *Param
	frozenRows int
	squares    kernels.Tensor

	alone         bool // whether no other rank needs its gradient
	factors       kernels.Factors
	firstFactored kernels.Tensor
	latest        *claim // of the graph that is being built

	set      kernels.RowSet
	compact  Weights // holds the set, the value and the gradient
	received Weights // holds every rank's rows during an exchange
	inbox    struct{ ids, values, places kernels.Tensor }
}

func newSparseTable(memory *Weights, p *Param, frozenRows int, alone bool) (s *sparseTable, err error) {
	device := memory.device
	s = &sparseTable{device: device, param: p, frozenRows: frozenRows, alone: alone, compact: Weights{device: device}, received: Weights{device: device}}
	p.master, p.sparse = p.layout(kernels.F32), s
	if p.master.Buffer, err = memory.alloc(p.master.Rows * p.master.Stride * kernels.F32.Size()); err != nil {
		return s, err
	}
	if s.squares, err = memory.NewTensor(kernels.F32, 1, number.RoundUp(p.master.Rows, kernels.Align)); err != nil {
		return s, err
	}
	s.squares.Cols = p.master.Rows
	return s, s.resize(1)
}

// resize replaces the compact tables, which must be empty, with those of so many rows.
func (s *sparseTable) resize(room int) (err error) {
	s.compact.Free()
	s.set = kernels.RowSet{}
	allocate := func(dtype kernels.DType, rows, cols, stride int) (t kernels.Tensor) {
		if err == nil {
			t, err = s.compact.NewTensor(dtype, rows, stride)
		}
		return t.SliceCols(0, cols)
	}
	p, buckets := s.param, 4*graph.Capacity(room)
	p.value = allocate(s.device.Info().Float, room, p.master.Cols, p.master.Stride)
	p.grad = allocate(kernels.F32, room, p.master.Cols, p.master.Stride)
	set := kernels.RowSet{IDs: allocate(kernels.I32, 1, room, room), Count: allocate(kernels.I32, 1, 1, 1), Buckets: allocate(kernels.I32, 1, buckets, buckets)}
	if s.allocateFactors(room, allocate); err == nil {
		s.set = set
	}
	return err
}

func (s *sparseTable) free() {
	s.compact.Free()
	s.received.Free()
}

// Reserve makes room for an update that looks up at most so many ids in the sparse table, over all
// its parts and ranks. Call it before the first part; ids beyond it would be taken for unknown.
// A plan serves only as long as the room is what it was built with. Without a sparse table it is 0.
func (t *Trainable) Reserve(ids int) (room int, err error) {
	s := t.sparse
	if s == nil {
		return 0, nil
	}
	switch room = min(graph.Capacity(ids), s.param.master.Rows); {
	case room <= s.set.IDs.Cols:
		return s.set.IDs.Cols, nil
	case room > mostSparseRows:
		return 0, invalidf("an update looks up %d rows of %s, and the limit is %d", ids, s.param.Name, mostSparseRows)
	case t.update.lastRows > 0:
		return 0, invalidf("the room for rows of %s cannot grow in the middle of a batch", s.param.Name)
	}
	return room, s.resize(room)
}

// Localize replaces ids of the sparse table's rows with those that layers must use, and fetches
// the rows. Call it before any layer reads the table. Each value is a list of which live, if not nil,
// counts the elements, or a matrix with live rows of its own. Without a sparse table it does nothing.
func (t *Trainable) Localize(b *graph.Builder, live *graph.Value, ids ...**graph.Value) {
	s := t.sparse
	if s == nil || len(ids) == 0 {
		return
	}
	var claimed list
	for _, value := range ids {
		*value = s.claim(b, *value, live)
		claimed = append(claimed, *value)
	}
	fetched := b.Effect(claimed[0])
	b.Apply(graph.Op{Name: "gather rows", In: claimed, Out: list{fetched}, Launch: func(f *graph.Frame) error {
		return f.Device.GatherRows(kernels.GatherRows{Table: s.param.master, IDs: s.set.IDs, Out: s.param.value, Live: s.set.Count})
	}})
	b.Keep(fetched)
}

func (s *sparseTable) claim(b *graph.Builder, ids, live *graph.Value) *graph.Value {
	places := b.New(ids.Shape)
	isList := ids.Rows == 1 && ids.Live == nil
	if !isList {
		live = ids.Live
	}
	var before *graph.Value // claims keep their order
	if s.latest != nil && s.latest.b == b {
		before, s.latest.last = s.latest.places, false
	}
	c := &claim{b: b, places: places, last: true}
	s.latest = c
	b.Apply(graph.Op{Name: "claim rows", In: list{ids, live, before}, Out: list{places}, Launch: func(f *graph.Frame) (err error) {
		if before == nil {
			err = s.expand()
		}
		if err == nil && c.factorsRows(s) {
			err = s.markFirstFactored()
		}
		if err != nil {
			return err
		}
		args := kernels.ClaimRows{Set: s.set, TableRows: s.param.master.Rows, IDs: f.Tensor(ids), Places: f.Tensor(places), Live: f.Tensor(live)}
		if isList {
			args.IDs, args.Places = listAsColumn(args.IDs), listAsColumn(args.Places)
		}
		return f.Device.ClaimRows(args)
	}})
	return places
}

func listAsColumn(t kernels.Tensor) kernels.Tensor {
	t.Rows, t.Cols, t.Stride = t.Cols, 1, 1
	return t
}

func (s *sparseTable) rows() kernels.SparseRows {
	return kernels.SparseRows{IDs: s.set.IDs, Values: s.param.grad, Live: s.set.Count, Least: s.frozenRows, Factors: s.factors}
}

func (s *sparseTable) scale(factor float32) error {
	if s.factors.Weights.Present() {
		if err := s.device.Scale(kernels.Scale{X: s.factors.Weights, Factor: factor}); err != nil {
			return err
		}
	}
	return s.device.Scale(kernels.Scale{X: s.param.grad, Factor: factor, Live: s.set.Count})
}

func (s *sparseTable) update(rate, eps float32) error {
	if err := s.device.RowAdagrad(kernels.RowAdagrad{Table: s.param.master, Squares: s.squares, Grads: s.rows(), Rate: rate, Eps: max(eps, adagradEps)}); err != nil {
		return err
	}
	return s.emptySet()
}

func (s *sparseTable) emptySet() error {
	if err := s.device.Zero(kernels.Zero{X: s.set.Buckets}); err != nil {
		return err
	}
	return s.device.Zero(kernels.Zero{X: s.set.Count})
}

// draw fills the table from a pool of initial values, which is far quicker than drawing billions.
func (s *sparseTable) draw(random *rand.Rand) error {
	const poolLen = 1 << 14 // stays in the nearest cache
	pool, memory := NewVector("pool", poolLen, s.param.init), NewWeights(s.device)
	defer memory.Free()
	if err := memory.Load(pool, pool.Draw(random)); err != nil {
		return err
	}
	return s.device.DrawRows(kernels.DrawRows{Pool: pool.value, Key: random.Int64(), Table: s.param.master})
}

// gradient spreads the rows over a whole table on the host.
func (s *sparseTable) gradient() ([]float32, error) {
	if err := s.expand(); err != nil {
		return nil, err
	}
	count, err := kernels.Download[int32](s.device, s.set.Count)
	if err != nil {
		return nil, err
	}
	ids, err := kernels.Download[int32](s.device, s.set.IDs.SliceCols(0, int(count[0])))
	if err != nil {
		return nil, err
	}
	rows, err := kernels.Download[float32](s.device, s.param.grad.SliceRows(0, len(ids)))
	if err != nil {
		return nil, err
	}
	table, cols := make([]float32, s.param.Len()), s.param.grad.Cols
	for i, id := range ids {
		copy(table[int(id)*cols:][:cols], rows[i*cols:])
	}
	return table, nil
}
