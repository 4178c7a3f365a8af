package attention

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/golden"
	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type attentionCase struct {
	heads, valueHeads kernels.Heads
	keyHeads          int   // SDPA's; 0 is all
	lengths           []int // used queries
	keys              []int // used rows of K and V; the queries' own if nil
	lead, dead        int   // rows before the first sequence, and past the last
	slack             int   // the most unused rows in a slot
	roomy             bool  // the capacity is above what the batch needs in every way
	mask              masking
	paging            paging

	alpha     float32 // 1/√d if 0
	zeroAlpha bool

	times         timeline
	positions     int // N, for a table of 2N − 1
	denseHeads    int
	denseIsFrozen bool // its gradient is not asked for

	f16      bool
	fp8      quantize.Grouping
	packed   bool // Q, K and V are views of one tensor, and so are their gradients
	poisoned bool // the second sequence, and every third after it, holds only NaN

	sampled int // how many rows to check; all if 0
	golden  *golden.Attention
}

func (c attentionCase) String() string {
	return fmt.Sprintf("%v,%s%s%v", c.mask, rig.HeadsName(c.heads), rig.Flags(
		"V"+rig.HeadsName(c.valueHeads), c.valueHeads.Count > 0, fmt.Sprint("keyHeads", c.keyHeads), c.keyHeads > 0,
		fmt.Sprintf("%sBias%d", c.times.name, 2*c.positions-1), c.times.name != "",
		fmt.Sprint("denseBias", c.denseHeads), c.denseHeads > 0, "frozen", c.denseIsFrozen,
		"f16", c.f16, "fp8"+string(c.fp8), c.fp8 != "", "ownKeys", c.keys != nil, "unusedRows", c.slack > 0,
		"lead", c.lead > 0, "roomy", c.roomy, "packed", c.packed, "poisoned", c.poisoned), c.paging)
}

// both runs a reference exactly, and as the plain computation in the type of Out.
func both[Result any](a *attention, compute func(reference.Rounding) Result) (exact, plain Result) {
	exact = compute(reference.Exact)
	if a.dtype == kernels.F32 {
		return exact, exact
	}
	return exact, compute(rig.Rounding(a.dtype))
}

func (a *attention) expect(r *rig.Rig, name string, t kernels.Tensor, s side, heads kernels.Heads, factor float64, exact, plain reference.Matrix) {
	a.expectWithin(r, name, t, s, heads, exact, rig.BoundIn(a.dtype, factor, exact, plain))
}

func (a *attention) expectWithin(r *rig.Rig, name string, t kernels.Tensor, s side, heads kernels.Heads, exact reference.Matrix, bound float64) {
	r.ExpectRows(name, t, s.checked, heads, exact, bound)
	if a.sampled > 0 && !a.poisoned && t.Rows*t.Cols <= rig.MostComparedElements/2 {
		r.Expect(name+", which must be finite,", t.SliceRows(a.lead, t.Rows-a.lead), len(s.used)-a.lead, reference.New(1, t.Cols), math.MaxFloat64)
	}
}

func (c attentionCase) forward(r *rig.Rig) {
	a := c.setUp(r, false)
	a.args.Out = r.Output("Out", a.dtype, a.queries.capacity, a.valueHeads.Cols())
	r.Launch(func() error { return r.Device.HSTU(a.args) })
	if r.Stopped {
		return
	}
	exact, plain := both(a, func(round reference.Rounding) reference.Matrix { return a.host.Forward(round, a.queries.checked) })
	if c.golden != nil {
		exact = c.golden.Out
	}
	a.expect(r, "Out", a.args.Out, a.queries, a.valueHeads, rig.ValueFactor, exact, plain)
}

func (c attentionCase) backward(r *rig.Rig) {
	a := c.setUp(r, true)
	dOut := a.drawHeads(r, len(a.queries.used), a.valueHeads)
	if c.golden != nil {
		dOut = c.golden.DOut
	}
	args := kernels.HSTUBackward{HSTU: a.args}
	args.DOut, args.DQ, args.DK, args.DV = a.gradientTensors(r, dOut)
	start := a.addBiasGradients(r, &args)
	operation := func() error { return r.Device.HSTUBackward(args) }
	r.Launch(operation)
	if r.Stopped {
		return
	}
	exact, plain := both(a, func(round reference.Rounding) reference.HSTUGradients {
		return a.host.Backward(round, a.queries.checked, a.keys.checked, dOut)
	})
	if c.golden != nil {
		exact = c.golden.Gradients
	}
	a.expect(r, "DQ", args.DQ, a.queries, a.heads, rig.GradientFactor, exact.DQ, plain.DQ)
	a.expect(r, "DK", args.DK, a.keys, a.heads, rig.GradientFactor, exact.DK, plain.DK)
	a.expect(r, "DV", args.DV, a.keys, a.valueHeads, rig.GradientFactor, exact.DV, plain.DV)
	if c.sampled > 0 && (args.DPosition.Present() || args.DDenseBias.Present()) {
		// The reference summed over the checked queries only, so silence the others.
		a.queries.fill(r, args.DOut, a.valueHeads, reference.New(1, dOut.Cols))
		for _, row := range a.queries.checked {
			r.Fill(args.DOut.SliceRows(row, 1), 1, rig.Spread(oneRow(dOut, row), a.valueHeads, math.NaN()))
		}
		r.Launch(operation)
	}
	a.expectBiasGradients(r, args, start, exact, plain)
}

// gradientTensors returns the operands that every backward pass has.
func (a *attention) gradientTensors(r *rig.Rig, values reference.Matrix) (dOut, dQ, dK, dV kernels.Tensor) {
	dQ, dK, dV = a.triple(r, a.dtype, "DQ", "DK", "DV")
	dOut = a.queries.fill(r, r.Blank("DOut", a.dtype, a.queries.capacity, a.valueHeads.Cols()), a.valueHeads, values)
	return dOut, r.Writable(dQ), r.Writable(dK), r.Writable(dV)
}

// addBiasGradients returns what they start as.
func (a *attention) addBiasGradients(r *rig.Rig, args *kernels.HSTUBackward) (start reference.HSTUGradients) {
	deviation := float64(args.Scale)
	if args.Bias.Present() {
		args.DPosition, start.DPosition = r.Accumulator("DPosition", 1, args.Bias.Position.Cols, deviation)
		args.DTime, start.DTime = r.Accumulator("DTime", 1, kernels.TimeBuckets, deviation)
	}
	if values := args.DenseBias.Values; a.denseHeads > 0 && !a.denseIsFrozen {
		args.DDenseBias, start.DDenseBias = r.Accumulator("DDenseBias", values.Rows, values.Cols, deviation)
	}
	return start
}

func (a *attention) expectBiasGradients(r *rig.Rig, args kernels.HSTUBackward, start, exact, plain reference.HSTUGradients) {
	bound := func(exact, plain reference.Matrix) float64 {
		return rig.BoundIn(a.dtype, rig.GradientFactor, exact, plain)
	}
	if args.DPosition.Present() && !a.poisoned { // all sequences share the tables
		r.ExpectSum("DPosition", args.DPosition, start.DPosition, exact.DPosition, bound(exact.DPosition, plain.DPosition))
		r.ExpectSum("DTime", args.DTime, start.DTime, exact.DTime, bound(exact.DTime, plain.DTime))
	}
	if args.DDenseBias.Present() {
		a.expectSumBySequence(r, "DDenseBias", args.DDenseBias, args.Schedule.Capacity.Sequences, start.DDenseBias, exact.DDenseBias, bound(exact.DDenseBias, plain.DDenseBias))
	}
}

// expectSumBySequence checks the gradient of a bias whose rows belong to so many sequences in turn.
func (a *attention) expectSumBySequence(r *rig.Rig, name string, t kernels.Tensor, sequences int, start, exact reference.Matrix, bound float64) {
	for b := range sequences {
		rows := t.Rows / sequences
		part := func(m reference.Matrix) reference.Matrix {
			return reference.Matrix{Rows: rows, Cols: m.Cols, Data: m.Data[b*rows*m.Cols:][:rows*m.Cols]}
		}
		if failures := len(r.Failures); !a.isPoisoned(reference.Sequence{Index: b}) {
			r.ExpectSum(fmt.Sprint(name, " of sequence ", b), t.SliceRows(b*rows, rows), part(start), part(exact), bound)
			if len(r.Failures) > failures {
				return
			}
		}
	}
}

// linearMemory runs a case, and checks that working memory and the schedule stay within a multiple of its operands.
func linearMemory(c attentionCase, run func(*rig.Rig), r *rig.Rig) {
	const bytesPerElement = 32 // of Q: eight F32 copies
	before := r.Device.Allocated()
	run(r)
	working := r.Device.Allocated() - before
	for _, home := range r.Regions {
		if home.Name != "Schedule" {
			working -= len(home.Image)
		}
	}
	if most := bytesPerElement * c.lengths[0] * c.heads.Cols(); working > most {
		r.Failf("working memory grew by %d bytes, want at most %d", working, most)
	}
}
