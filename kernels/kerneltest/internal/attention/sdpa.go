package attention

import (
	"cmp"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/golden"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// sdpaCase takes its batch and operands from an attentionCase, and its scale from the alpha of that.
type sdpaCase struct {
	attentionCase
	bias, visible broadcasting
	biasStyle     biasStyle
	frozen        bool // the bias's gradient is not asked for
	dropout       float32
	noLogSums     bool
	file          *golden.SDPA
}

func (c sdpaCase) String() string {
	return c.attentionCase.String() + rig.Flags("bias"+string(c.bias)+string(c.biasStyle), c.bias != "", "frozen", c.frozen,
		"visible"+string(c.visible), c.visible != "", "dropout", c.dropout > 0, "noLogSums", c.noLogSums)
}

// sdpa is a case once it is set up.
type sdpa struct {
	*attention
	args kernels.SDPA
	host reference.SDPA
}

func (c sdpaCase) setUp(r *rig.Rig, backward bool) sdpa {
	if c.file != nil {
		c.golden = &golden.Attention{HSTU: reference.HSTU{Q: c.file.Q, K: c.file.K, V: c.file.V, Batch: c.file.Batch, Alpha: c.file.Scale}}
	}
	base := c.attentionCase.setUp(r, backward)
	args, host := &base.args, &base.host
	a := sdpa{
		base,
		kernels.SDPA{
			Q: args.Q, K: args.K, V: args.V, Out: r.Output("Out", base.dtype, args.Q.Rows, base.valueHeads.Cols()),
			Heads: c.heads, ValueHeads: c.valueHeads, KeyHeads: c.keyHeads, Schedule: args.Schedule, Scale: c.alpha, Cache: args.Cache,
		},
		reference.SDPA{
			Q: host.Q, K: host.K, V: host.V, Heads: c.heads.Count, KeyHeads: cmp.Or(c.keyHeads, c.heads.Count),
			Batch: host.Batch, Scale: host.Alpha, Cache: host.Cache,
		},
	}
	if !c.noLogSums {
		a.args.LogSums = r.Output("LogSums", kernels.F32, c.heads.Count, args.Q.Rows)
	}
	a.args.Dropout, a.host.Dropout = r.Dropout(c.dropout, rig.Partial(len(a.queries.used), a.queries.capacity))
	if c.file != nil {
		a.host.Bias, a.host.Visible = c.file.Bias, c.file.Visible
	} else {
		a.host.Visible = a.drawVisible(r, c.visible)
		a.host.Bias = a.drawBias(r, c.bias, c.biasStyle)
	}
	a.args.Bias, a.args.Visible = broadcastInput(r, "Bias", a.dtype, a.host.Bias), broadcastInput(r, "Visible", kernels.Bool, a.host.Visible)
	return a
}

func (c sdpaCase) forward(r *rig.Rig) {
	a := c.setUp(r, false)
	r.Launch(func() error { return r.Device.SDPA(a.args) })
	if !r.Stopped {
		c.expectForward(r, a)
	}
}

func (c sdpaCase) expectForward(r *rig.Rig, a sdpa) {
	exact, plain := both(a.attention, func(round reference.Rounding) reference.SDPAResult { return a.host.Forward(round, a.queries.checked) })
	if c.file != nil {
		exact.Out = c.file.Out
	}
	a.expect(r, "Out", a.args.Out, a.queries, a.valueHeads, rig.ValueFactor, exact.Out, plain.Out)
	if c.noLogSums {
		return
	}
	finite := func(value float64) float64 {
		if math.IsInf(value, -1) {
			return 0
		}
		return value
	}
	bound, got := rig.BoundIn(a.dtype, rig.ValueFactor, exact.LogSums.Map(finite), plain.LogSums.Map(finite)), a.logSums(r)
	var wrong rig.Damage
	for index, row := range a.queries.checked {
		for head, want := range exact.LogSums.Row(index) {
			if value := got.At(row, head); value != want && !(math.Abs(value-want) <= bound) {
				wrong.Add(head, row, value, want)
			}
		}
	}
	if wrong.Count > 0 {
		r.Failf("LogSums: error %.3g, bound %.3g; %v", wrong.Worst, bound, &wrong)
	}
}

// logSums reads them from the device, in a row for each query.
func (a sdpa) logSums(r *rig.Rig) reference.Matrix {
	return r.Download(a.args.LogSums, reference.FirstRows(a.heads.Count)).Transposed()
}

// backward starts from what the device's own forward pass wrote.
func (c sdpaCase) backward(r *rig.Rig) {
	a := c.setUp(r, true)
	if !r.Upload(false) || !r.OK(r.Device.SDPA(a.args)) {
		return
	}
	keepInput(r, a.args.Out)
	keepInput(r, a.args.LogSums)
	dOut := a.drawHeads(r, len(a.queries.used), a.valueHeads)
	if c.file != nil {
		dOut = c.file.DOut
	}
	args := kernels.SDPABackward{SDPA: a.args}
	args.DOut, args.DQ, args.DK, args.DV = a.gradientTensors(r, dOut)
	var start reference.Matrix
	if bias := a.host.Bias.Values; bias.Present() && !c.frozen {
		args.DBias, start = r.Accumulator("DBias", bias.Rows, bias.Cols, 0.1)
	}
	r.Launch(func() error { return r.Device.SDPABackward(args) })
	if r.Stopped {
		return
	}
	exact, plain := c.gradients(r, a, dOut)
	bound := func(want, plain reference.Matrix) float64 {
		return softmaxBound(a.dtype, want, plain, exact.DV.Largest())
	}
	a.expectWithin(r, "DQ", args.DQ, a.queries, a.heads, exact.DQ, bound(exact.DQ, plain.DQ))
	a.expectWithin(r, "DK", args.DK, a.keys, a.ofKeys(a.heads), exact.DK, bound(exact.DK, plain.DK))
	a.expect(r, "DV", args.DV, a.keys, a.ofKeys(a.valueHeads), rig.GradientFactor, exact.DV, plain.DV)
	if sequences := a.host.Bias.Sequences; args.DBias.Present() && (sequences > 1 || !c.poisoned) {
		a.expectSumBySequence(r, "DBias", args.DBias, sequences, start, exact.DBias, bound(exact.DBias, plain.DBias))
	}
}

func (c sdpaCase) gradients(r *rig.Rig, a sdpa, dOut reference.Matrix) (exact, plain reference.SDPAGradients) {
	rows := reference.FirstRows(len(a.queries.used))
	forward := func(round reference.Rounding) reference.SDPAResult { return a.host.Forward(round, rows) }
	if c.sampled > 0 {
		// One key's gradients depend on every query's softmax, and the reference would take
		// minutes over those. The device's stand in, and its checked rows vouch for them.
		c.expectForward(r, a)
		written := reference.SDPAResult{Out: unspread(r.Download(a.args.Out, rows), a.valueHeads), LogSums: a.logSums(r)}
		forward = func(reference.Rounding) reference.SDPAResult { return written }
	}
	exact, plain = both(a.attention, func(round reference.Rounding) reference.SDPAGradients {
		return a.host.Backward(round, a.queries.checked, a.keys.checked, forward(round), dOut)
	})
	if c.file != nil {
		exact = c.file.Gradients
	}
	return exact, plain
}

// softmaxBound is that of a gradient through a softmax. It may vanish, as it does over one key
// or for a bias that all keys share. Its error is then that of the terms that cancel.
func softmaxBound(dtype kernels.DType, exact, plain reference.Matrix, terms float64) float64 {
	if exact.Largest() >= rig.F32Tolerance*terms {
		return rig.BoundIn(dtype, rig.GradientFactor, exact, plain)
	}
	return max(rig.F32Tolerance*terms, rig.GradientFactor*plain.Largest())
}

// keepInput turns an output into an input that holds what was written to it.
func keepInput(r *rig.Rig, t kernels.Tensor) {
	home := r.Regions[t.Buffer]
	home.Image, home.Outputs = r.Read(t.Buffer, 0, len(home.Image)), nil
}

// unspread drops the padding of heads.
func unspread(m reference.Matrix, heads kernels.Heads) reference.Matrix {
	if heads.Size == heads.Stride {
		return m
	}
	return reference.Generate(m.Rows, heads.Count*heads.Size, func(row, col int) float64 { return m.At(row, col/heads.Size*heads.Stride+col%heads.Size) })
}
