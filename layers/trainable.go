package layers

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

// paramAlignment starts every parameter, in any type, on a boundary of 256 bytes.
const paramAlignment = 128

// TrainOptions say which parameters learn, and how. The zero value trains all with AdamW, in one process.
type TrainOptions struct {
	Frozen []*Param // never change, and do not count in the gradient's norm
	// Table is the matrix of embeddings to which FrozenRows and Sparse apply.
	Table      *Param
	FrozenRows int // so many leading rows are frozen
	// Sparse trains Table with row-wise Adagrad, at a cost that does not depend on its number
	// of rows. It needs [Trainable.Reserve] and [Trainable.Localize].
	Sparse bool
	Ranks  Ranks // nil for one process
	// BucketBytes is about how much of the gradient [OverlappingRanks] sum at once. The default is 8 MiB.
	BucketBytes int
}

// Trainable holds parameters for training. F32 master weights, their gradients,
// Adam's two moments and the working copy that layers read are each one flat
// buffer with one layout, so that an update is one launch. What is frozen lies first.
type Trainable struct {
	memory                        Weights
	master, grads, mean, variance kernels.Tensor
	working                       kernels.Tensor // absent where layers read the master
	starts                        map[*Param]int // in the flat buffers
	frozenLen                     int

	sparse  *sparseTable // nil without one
	update  updateState
	overlap *overlap // likewise
}

// NewTrainable gives params zeroed memory.
func NewTrainable(device kernels.Device, params []*Param, o TrainOptions) (*Trainable, error) {
	if err := o.check(params); err != nil {
		return nil, err
	}
	if slices.Contains(o.Frozen, o.Table) {
		o.FrozenRows = o.Table.rows.Cols()
	}
	t := &Trainable{memory: Weights{device: device}, starts: map[*Param]int{}}
	err := t.allocate(t.layOut(o, params))
	if err == nil {
		err = t.update.allocate(&t.memory, o.Ranks)
	}
	if err == nil && o.Sparse {
		t.sparse, err = newSparseTable(&t.memory, o.Table, o.FrozenRows, o.Ranks == nil)
	}
	if err != nil {
		t.Free()
		return nil, err
	}
	for p := range t.starts {
		p.master, p.grad = t.within(t.master, p), t.within(t.grads, p)
		p.value, p.sparse = p.master, nil
		if t.working.Present() && !p.isVector {
			p.value = t.within(t.working, p)
		}
	}
	t.overlap = t.newOverlap(o)
	return t, nil
}

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", kernels.ErrInvalid, fmt.Sprintf(format, args...))
}

func (o TrainOptions) check(params []*Param) error {
	if slices.ContainsFunc(o.Frozen, func(p *Param) bool { return !slices.Contains(params, p) }) {
		return invalidf("a frozen parameter is not among those to train")
	}
	switch table := o.Table; {
	case !o.Sparse && o.FrozenRows == 0:
	case !slices.Contains(params, table):
		return invalidf("Sparse and FrozenRows need a Table that is among the parameters")
	case table.isVector || isPadded(table.rows) || isPadded(table.cols):
		return invalidf("%s is no table: it is a vector, or has padded heads", table.Name)
	case o.FrozenRows < 0 || o.FrozenRows > table.rows.Cols():
		return invalidf("%d rows cannot be frozen in %s, which has %d", o.FrozenRows, table.Name, table.rows.Cols())
	}
	return nil
}

// layOut places the parameters that are not sparse, and returns the length of the flat buffers.
func (t *Trainable) layOut(o TrainOptions, params []*Param) (length int) {
	place := func(some ...*Param) {
		for _, p := range some {
			if _, placed := t.starts[p]; !placed && (p != o.Table || !o.Sparse) {
				t.starts[p] = length
				length += number.RoundUp(p.rows.Cols()*p.stride(), paramAlignment)
			}
		}
	}
	place(o.Frozen...)
	t.frozenLen = length
	if o.FrozenRows > 0 && !o.Sparse && !slices.Contains(o.Frozen, o.Table) {
		place(o.Table)
		t.frozenLen += o.FrozenRows * o.Table.stride()
	}
	place(params...)
	return length
}

func (t *Trainable) allocate(length int) error {
	if length > math.MaxInt32 {
		return invalidf("AdamW trains at most 2³¹ − 1 values, not %d: so large an item table needs sparse Adagrad", length)
	}
	// One allocation, so that running out of memory reports all that is needed.
	float := t.memory.device.Info().Float
	flats := []*kernels.Tensor{&t.master, &t.grads, &t.mean, &t.variance}
	flatBytes := length * kernels.F32.Size()
	bytes := len(flats) * flatBytes
	if float != kernels.F32 {
		flats = append(flats, &t.working)
		bytes += length * float.Size()
	}
	buffer, err := t.memory.alloc(bytes)
	if err != nil {
		return err
	}
	for i, flat := range flats {
		*flat = kernels.Tensor{Buffer: buffer, Offset: i * flatBytes, Type: kernels.F32, Rows: 1, Cols: length, Stride: length}
	}
	if t.working.Present() {
		t.working.Type = float
	}
	return nil
}

// within is a parameter's part of a flat buffer.
func (t *Trainable) within(flat kernels.Tensor, p *Param) kernels.Tensor {
	tensor := p.layout(flat.Type)
	tensor.Buffer, tensor.Offset = flat.Buffer, flat.Offset+t.starts[p]*flat.Type.Size()
	return tensor
}

// learning is the part of a flat buffer that is not frozen.
func (t *Trainable) learning(flat kernels.Tensor) kernels.Tensor {
	if !flat.Present() {
		return flat
	}
	return flat.SliceCols(t.frozenLen, flat.Cols-t.frozenLen)
}

func (t *Trainable) isSparse(p *Param) bool { return t.sparse != nil && t.sparse.param == p }

// Set gives a parameter its values.
func (t *Trainable) Set(p *Param, values []float32) error {
	if err := p.upload(t.memory.device, p.master, values); err != nil || p.value.Type == kernels.F32 || t.isSparse(p) {
		return err
	}
	return t.memory.device.Copy(kernels.Copy{From: p.master, To: p.value})
}

// Draw gives a parameter initial values: those of [Param.Draw] or, to a sparse table, values of the
// same distribution that never pass through the host.
func (t *Trainable) Draw(p *Param, random *rand.Rand) error {
	if t.isSparse(p) {
		return t.sparse.draw(random)
	}
	return t.Set(p, p.Draw(random))
}

// Values returns a parameter's master weights.
func (t *Trainable) Values(p *Param) ([]float32, error) { return p.download(t.memory.device, p.master) }

// Gradient returns what has been added to the gradient of a parameter that learns since the last update.
func (t *Trainable) Gradient(p *Param) ([]float32, error) {
	if t.isSparse(p) {
		return t.sparse.gradient()
	}
	return p.download(t.memory.device, p.grad)
}

// moments returns the optimiser's tensors for a parameter by name, and the layout that they share.
func (t *Trainable) moments(p *Param) (map[string]kernels.Tensor, *Param) {
	switch {
	case t.isSparse(p):
		return map[string]kernels.Tensor{"squares": t.sparse.squares}, NewVector("the squares of "+p.Name, p.master.Rows, nil)
	case t.starts[p]+p.rows.Cols()*p.stride() <= t.frozenLen:
		return nil, p
	}
	return map[string]kernels.Tensor{"mean": t.within(t.mean, p), "variance": t.within(t.variance, p)}, p
}

// Moments returns the optimiser's state for a parameter: "mean" and "variance" with a value for
// each weight, "squares" with one for each row of a sparse table, and nothing if it is frozen.
// Between updates, Values and Moments are all the state that there is.
func (t *Trainable) Moments(p *Param) (moments map[string][]float32, err error) {
	tensors, layout := t.moments(p)
	moments = map[string][]float32{}
	for name, tensor := range tensors {
		if moments[name], err = layout.download(t.memory.device, tensor); err != nil {
			return nil, err
		}
	}
	return moments, nil
}

// SetMoments restores what Moments returned. A nil map zeroes the moments.
func (t *Trainable) SetMoments(p *Param, moments map[string][]float32) error {
	tensors, layout := t.moments(p)
	if got, want := slices.Sorted(maps.Keys(moments)), slices.Sorted(maps.Keys(tensors)); moments != nil && !slices.Equal(got, want) {
		return invalidf("the optimiser of %s keeps %q, not %q", p.Name, want, got)
	}
	for name, tensor := range tensors {
		values := moments[name]
		if moments == nil {
			values = make([]float32, layout.Len())
		}
		if err := layout.upload(t.memory.device, tensor, values); err != nil {
			return err
		}
	}
	return nil
}

// Free releases the memory.
func (t *Trainable) Free() {
	t.memory.Free()
	if t.sparse != nil {
		t.sparse.free()
	}
}
