package cpu

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// running is the softmax of one query and head over the keys so far. Its sum, and
// the output that goes with it, are of weights exp(score − peak).
type running struct {
	peak, sum float32
}

// raise lifts the peak to at least a score, and rescales what has been summed.
func (r *running) raise(score float32, out []float32) {
	if score > r.peak {
		if r.peak != hiddenScore {
			factor := float32(math.Exp(float64(r.peak - score)))
			r.sum *= factor
			vec.Scale(out, out, factor)
		}
		r.peak = score
	}
}

// sdpaForward is one run of the forward pass.
type sdpaForward struct {
	*sdpa
	partials  matrix
	queryRows int
	softmaxes []running // for each head, one for each row of Q and then for each row of partials
}

func (d *device) SDPA(args kernels.SDPA) error {
	b := d.bind("SDPA", check.SDPA(args, kernels.F32))
	a := &sdpaForward{sdpa: b.sdpa(&args)}
	return b.launch(func() error {
		if err := a.begin(d); err != nil {
			return err
		}
		shares, partialRows, scores, err := a.split(d)
		if err != nil || len(shares) == 0 {
			return err
		}
		if err := a.reserve(d, partialRows); err != nil {
			return err
		}
		// Heads that read the same keys are packed for once, so they part only if threads would idle.
		heads := a.q.heads.Count
		groups := min(max(tasksPerThread*len(d.pool.workers)/len(shares), 1), heads)
		d.pool.each(len(shares)*groups, a.cost(scores), func(w *worker, task int) {
			index := task / groups
			whole := shares[index].partial == direct && (index+1 == len(shares) || shares[index+1].partial == direct)
			a.forwardShare(w.scratch, shares[index], evenPart(task%groups, groups, heads), whole)
		})
		a.joinPartials(shares)
		return nil
	})
}

func (a *sdpaForward) reserve(d *device, partialRows int) error {
	memory, err := reserve(d, &d.work.floats, partialRows*a.out.cols)
	if err != nil {
		return err
	}
	a.partials, a.queryRows = matrix{memory, partialRows, a.out.cols, a.out.cols}, rowsOf(a.schedule.batch.Queries)
	a.softmaxes, err = reserve(d, &d.work.softmaxes, (a.queryRows+partialRows)*a.q.heads.Count)
	return err
}

// firstRow is the row of Q at which a share starts.
func (a *sdpaForward) firstRow(some share) int {
	return int(a.schedule.batch.Queries.Offsets[some.sequence]) + some.rows.first
}

func (a *sdpaForward) softmaxesOf(some share, head int) []running {
	row := a.firstRow(some)
	if some.partial != direct {
		row = a.queryRows + some.partial
	}
	return a.softmaxes[head*(a.queryRows+a.partials.rows)+row:][:some.rows.count]
}

// forwardShare finishes the outputs too if the share has the whole of their keys.
func (a *sdpaForward) forwardShare(s scratch, some share, heads block, whole bool) {
	sequence := a.schedule.sequence(some.sequence)
	out, t := a.start(some, &sequence, heads, a.out, a.partials), tile{sequence: &sequence}
	for head := heads.first; head < heads.end(); head++ {
		softmaxes := a.softmaxesOf(some, head)
		for i := range softmaxes {
			softmaxes[i] = running{peak: hiddenScore}
		}
	}
	for some.next(&t) {
		a.forward(s, &t, some, heads, out)
	}
	if whole {
		a.finish(some, heads)
	}
}

// forward adds one tile's share to out, which starts at its first query.
func (a *sdpaForward) forward(s scratch, t *tile, some share, heads block, out vec.Matrix) {
	memory, keyMemory, valueMemory := takeTile(&s).Data, a.k.takePanels(&s), a.v.takePanels(&s)
	group := a.q.heads.Count / a.k.heads.Count
	var keys, values vec.Panels
	for head := heads.first; head < heads.end(); head++ {
		if head == heads.first || head%group == 0 {
			keys = vec.PackTransposed(keyMemory, a.k.keys(s, t, head/group), a.k.heads.Size, t.keys.count)
			values = vec.Pack(valueMemory, a.v.keys(s, t, head/group), t.keys.count, a.v.heads.Size)
		}
		q, o, softmaxes := a.q.head(a.q.matrix, t.firstRow(), head), out.From(0, head*a.v.heads.Stride), a.softmaxesOf(some, head)
		for strip := range t.eachStrip {
			scores := vec.Matrix{Data: memory, Stride: strip.cols.count}
			strip.dots(scores, q, keys, a.q.heads.Size, vec.Matrix{})
			for i := strip.rows.first; i < strip.rows.end(); i++ {
				weights := scores.Row(i-strip.rows.first, strip.seen.end()-strip.cols.first)
				if row, softmax := cut(weights, t.seen[i].shift(-strip.cols.first)), &softmaxes[i]; len(row) > 0 {
					a.score(row, t, i, head)
					softmax.raise(vec.Max(row), o.Row(i, a.v.heads.Size))
					exponentiate(row, softmax.peak)
					softmax.sum += vec.Sum(row)
					a.drop(row, t, i, head)
				}
				if t.hides(i, strip.seen.count) {
					t.hide(i, weights, strip.cols.first)
				}
			}
			strip.addWeighted(o, a.v.outCols(), scores, values)
		}
	}
}

// joinPartials adds each partial output to that of the direct share before it, and finishes those.
func (a *sdpaForward) joinPartials(shares []share) {
	var first share
	for index, some := range shares {
		if some.partial == direct {
			first = some
			continue
		}
		for head := range a.q.heads.Count {
			out, partials := a.v.head(a.out, a.firstRow(some), head), a.v.head(a.partials, some.partial, head)
			for i, partial := range a.softmaxesOf(some, head) {
				total, sum, addend := &a.softmaxesOf(first, head)[i], out.Row(i, a.v.heads.Size), partials.Row(i, a.v.heads.Size)
				total.raise(partial.peak, sum)
				partial.raise(total.peak, addend)
				total.sum += partial.sum
				vec.Add(sum, sum, addend)
			}
		}
		if index+1 == len(shares) || shares[index+1].partial == direct {
			a.finish(first, block{0, a.q.heads.Count})
		}
	}
}

// finish divides the outputs of a direct share by their sums.
func (a *sdpaForward) finish(some share, heads block) {
	first := a.firstRow(some)
	for head := heads.first; head < heads.end(); head++ {
		out := a.v.head(a.out, first, head)
		for i, softmax := range a.softmaxesOf(some, head) {
			if row := out.Row(i, a.v.heads.Size); softmax.sum == 0 {
				clear(row)
			} else {
				vec.Scale(row, row, 1/softmax.sum)
			}
			if a.logSums.present() {
				a.logSums.row(head)[first+i] = softmax.peak + float32(math.Log(float64(softmax.sum)))
			}
		}
	}
}
