package layers

import (
	"math"

	"github.com/transducer/transducer/kernels"
)

// AdamW is Adam with decoupled weight decay.
type AdamW struct {
	Beta1, Beta2, Eps, WeightDecay float32
}

// Update describes one step of the optimisers.
type Update struct {
	AdamW      AdamW
	Step       int64   // from 1
	Rate       float32 // AdamW's
	SparseRate float32 // Adagrad's
	SparseEps  float32 // added to the root that divides Adagrad's steps; 0 is next to nothing
	Clip       float32 // the largest norm of all gradients together; 0 for no limit
	// Guard measures the gradient, and skips the step if it is not finite. Clip implies it.
	Guard bool
}

// Ranks joins the processes that train one model. All make the same calls in the same order,
// and get the same bits. Tensors are F32 or I32, with no gap between rows.
type Ranks interface {
	// Counts returns every rank's count, in the order of the ranks.
	Counts(own int) ([]int, error)
	// AllReduce replaces x with its sum over the ranks.
	AllReduce(x kernels.Tensor) error
	// AllGather fills all with each rank's own in turn.
	AllGather(own, all kernels.Tensor) error
}

// updateState is what a Trainable keeps from the first part of a batch until its update has run.
type updateState struct {
	ranks Ranks
	// The gradients hold Σ rows × gradient over the parts so far, divided by lastRows. So
	// the running part adds its own unscaled, and no loss needs to know its weight.
	lastRows, targets int

	step, norm, finite kernels.Tensor
	measured           bool
}

func (u *updateState) allocate(memory *Weights, ranks Ranks) error {
	const stepLen = 3
	cells, err := memory.NewTensor(kernels.F32, 1, stepLen+2)
	u.ranks, u.step, u.norm, u.finite = ranks, cells.SliceCols(0, stepLen), cells.SliceCols(stepLen, 1), cells.SliceCols(stepLen+1, 1)
	u.finite.Type = kernels.I32
	return err
}

// Weigh announces the next part of a batch, before its plan runs. The part's loss is a mean over
// rows, of which targets add to it. The update then follows the mean over all targets of all parts
// and ranks. Without Weigh, one process follows the plain sum of the gradients.
func (t *Trainable) Weigh(rows, targets int) error {
	if rows < 1 || targets < 0 || targets > rows {
		return invalidf("a part of a batch cannot have %d targets in %d rows", targets, rows)
	}
	if err := t.divideBy(rows); err != nil {
		return err
	}
	t.update.lastRows = rows
	t.update.targets += targets
	return nil
}

// divideBy gives the gradients another divisor than lastRows.
func (t *Trainable) divideBy(count int) error {
	if err := t.divide(t.learning(t.grads), count); err != nil {
		return err
	}
	return t.divideSparse(count)
}

func (t *Trainable) divide(gradient kernels.Tensor, count int) error {
	if factor, needed := t.update.factorFor(count); needed {
		return t.memory.device.Scale(kernels.Scale{X: gradient, Factor: factor})
	}
	return nil
}

func (t *Trainable) divideSparse(count int) error {
	if factor, needed := t.update.factorFor(count); needed && t.sparse != nil {
		return t.sparse.scale(factor)
	}
	return nil
}

func (u *updateState) factorFor(count int) (factor float32, needed bool) {
	return float32(float64(u.lastRows) / float64(count)), u.lastRows != 0 && u.lastRows != count
}

// Update moves every weight that learns, and zeroes its gradient. With Ranks, every rank
// calls it, even one that had no part of the batch. It may return before the device has finished.
func (t *Trainable) Update(u Update) error {
	if u.Step < 1 {
		return invalidf("steps count from 1, not from %d", u.Step)
	}
	if err := t.average(); err != nil {
		return err
	}
	device, state, adam := t.memory.device, &t.update, u.AdamW
	// A copy between two kernels would keep them from overlapping.
	correction := func(beta float32) float32 { return float32(1 - math.Pow(float64(beta), float64(u.Step))) }
	if err := kernels.Upload(device, state.step, []float32{u.Rate, correction(adam.Beta1), correction(adam.Beta2)}); err != nil {
		return err
	}
	var finite kernels.Tensor
	if state.measured = u.Guard || u.Clip != 0; state.measured {
		finite = state.finite
		clip := kernels.ClipGradients{Dense: t.learning(t.grads), MaxNorm: u.Clip, Norm: state.norm, Finite: finite}
		if t.sparse != nil {
			clip.Sparse = t.sparse.rows()
		}
		if err := device.ClipGradients(clip); err != nil {
			return err
		}
	}
	err := device.AdamW(kernels.AdamW{
		Weights: t.learning(t.master), Grads: t.learning(t.grads), Mean: t.learning(t.mean), Variance: t.learning(t.variance),
		Working: t.learning(t.working), Step: state.step, Live: finite,
		Beta1: adam.Beta1, Beta2: adam.Beta2, Eps: adam.Eps, WeightDecay: adam.WeightDecay,
	})
	if err != nil || t.sparse == nil {
		return err
	}
	return t.sparse.update(u.SparseRate, u.SparseEps) // a gradient that was not finite is zero by now, and changes nothing
}

// average leaves the mean over the whole batch in the gradients of every rank.
func (t *Trainable) average() error {
	sumDense := t.sumWhole
	if t.overlap != nil {
		sumDense = t.sumBuckets
	}
	targets, err := sumDense()
	if err == nil {
		err = t.divideSparse(targets)
	}
	if t.update.lastRows, t.update.targets = 0, 0; err != nil || t.update.ranks == nil || t.sparse == nil {
		return err
	}
	return t.sparse.exchange(t.update.ranks)
}

// sumWhole averages the dense gradient in one piece, and returns the targets of all ranks.
func (t *Trainable) sumWhole() (targets int, err error) {
	if targets, err = t.update.allTargets(); err == nil {
		err = t.divide(t.learning(t.grads), targets)
	}
	if err != nil || t.update.ranks == nil {
		return targets, err
	}
	return targets, t.update.ranks.AllReduce(t.learning(t.grads))
}

// allTargets counts those of every rank, and at least one.
func (u *updateState) allTargets() (targets int, _ error) {
	if u.ranks == nil {
		return max(u.targets, 1), nil
	}
	counts, err := u.ranks.Counts(u.targets)
	for _, count := range counts {
		targets += count
	}
	return max(targets, 1), err
}

// Norm waits for the last update, and returns its gradient's norm before clipping: +∞ if the
// step was skipped, and 0 if it had no Guard.
func (t *Trainable) Norm() (float32, error) {
	if !t.update.measured {
		return 0, nil
	}
	norm, err := kernels.Download[float32](t.memory.device, t.update.norm)
	if err != nil {
		return 0, err
	}
	return norm[0], nil
}
