package cases

import (
	"cmp"
	"fmt"
	"math"

	"github.com/transducer/transducer/internal/reference"
	"github.com/transducer/transducer/internal/reference/golden"
	"github.com/transducer/transducer/kernels"
)

type attentionCase struct {
	heads     kernels.Heads
	lengths   []int
	dead      int     // rows past the last sequence
	alpha     float32 // 1/√d if 0
	times     timeline
	positions int  // N, for a table of 2N − 1
	packed    bool // Q, K and V are views of one tensor, and so are their gradients
	sampled   int  // how many rows to check; all if 0
	golden    bool // FBGEMM's inputs and results
}

func (c attentionCase) String() string {
	return headsName(c.heads) + flags(fmt.Sprintf("%sBias%d", c.times.name, 2*c.positions-1), c.times.name != "", "packed", c.packed)
}

// attention is a case once it is set up.
type attention struct {
	attentionCase
	args    kernels.HSTU
	host    reference.HSTU
	rows    extent
	checked []int
	given   map[string]matrix
}

func (c attentionCase) setUp(r *rig) attention {
	a := attention{attentionCase: c}
	a.args = kernels.HSTU{Heads: c.heads, Alpha: cmp.Or(c.alpha, float32(1/math.Sqrt(float64(c.heads.Size)))), Scale: 1.0 / 211}
	offsets := []int32{0}
	for i, length := range c.lengths {
		offsets = append(offsets, offsets[i]+int32(length))
	}
	if c.golden {
		var err error
		a.given, err = golden.CausalHSTU()
		r.ok(err)
		a.args.Alpha, a.args.Scale = golden.Alpha, golden.Scale
		for _, offset := range a.given["q_offsets"].Data[1:] {
			offsets = append(offsets, int32(offset))
		}
	}
	live := int(offsets[len(offsets)-1])
	a.rows = partial(live, live+c.dead)
	a.checked = sampleRows(live, cmp.Or(c.sampled, live))
	a.host = reference.HSTU{
		Q: a.draw(r, "q"), K: a.draw(r, "k"), V: a.draw(r, "v"),
		Heads: c.heads.Count, Offsets: offsets, Alpha: float64(a.args.Alpha), Scale: float64(a.args.Scale),
	}
	inputs := a.triple(r, "Q", "K", "V")
	a.args.Q, a.args.K, a.args.V = a.fill(r, inputs[0], a.host.Q), a.fill(r, inputs[1], a.host.K), a.fill(r, inputs[2], a.host.V)
	a.args.Schedule = r.schedule(offsets, a.rows.capacity)
	if c.times.name != "" {
		a.args.Bias, a.host.Bias = a.bias(r)
	}
	return a
}

func (a attention) draw(r *rig, name string) matrix {
	if a.golden {
		return a.given[name]
	}
	return r.tall(a.rows.live, a.heads.Count*a.heads.Size, 1)
}

func (a attention) fill(r *rig, t kernels.Tensor, values matrix) kernels.Tensor {
	return r.fill(t, a.rows.live, spread(values, a.heads, math.NaN()))
}

// triple makes three blank tensors. Packed, they follow a fourth in the model's order: U, V, Q, K.
func (a attention) triple(r *rig, q, k, v string) [3]kernels.Tensor {
	rows, cols := a.rows.capacity, a.heads.Cols()
	if !a.packed {
		return [3]kernels.Tensor{r.blank(q, r.float, rows, cols), r.blank(k, r.float, rows, cols), r.blank(v, r.float, rows, cols)}
	}
	all := r.blank("U|"+v+"|"+q+"|"+k, r.float, rows, 4*cols)
	return [3]kernels.Tensor{all.SliceCols(2*cols, cols), all.SliceCols(3*cols, cols), all.SliceCols(cols, cols)}
}

func (r *rig) schedule(offsets []int32, rows int) kernels.Tensor {
	capacity := r.device.ScheduleLen(rows, len(offsets)-1)
	plan := func(offsets []int32) []int32 {
		schedule, err := r.device.AppendSchedule(nil, offsets, rows)
		if r.ok(err) && len(schedule) > capacity {
			r.ok(fmt.Errorf("AppendSchedule gave %d elements, but ScheduleLen is %d", len(schedule), capacity))
		}
		return schedule
	}
	schedule, oneSequence := plan(offsets), plan([]int32{0, int32(min(rows, 2048))})
	t := integers(r, "Schedule", kernels.I32, capacity, schedule)
	if r.stopped {
		return t
	}
	return decoy(r, t, oneSequence...)
}

func (a attention) bias(r *rig) (kernels.RelativeBias, reference.RelativeBias) {
	deviation := 0.5 / math.Min(float64(a.args.Alpha), 1) // so that it counts beside Q·K
	host := reference.RelativeBias{Position: r.normal(1, 2*a.positions-1, deviation), Time: r.normal(1, kernels.TimeBuckets, deviation)}
	host.QueryTimes, host.KeyTimes = a.times.times(r, a.rows.live)
	return kernels.RelativeBias{
		QueryTimes: integers(r, "QueryTimes", kernels.I64, a.rows.capacity, host.QueryTimes),
		KeyTimes:   integers(r, "KeyTimes", kernels.I64, a.rows.capacity, host.KeyTimes),
		Position:   r.constant("Position", kernels.F32, host.Position),
		Time:       r.constant("Time", kernels.F32, host.Time),
	}, host
}

func (a attention) expect(r *rig, name string, t kernels.Tensor, factor float64, exact, plain matrix) {
	r.expectRows(name, t, a.checked, a.heads, exact, r.bound(factor, exact, plain))
}

func (c attentionCase) forward(r *rig) {
	a := c.setUp(r)
	a.args.Out = r.outputOr("Out", false, a.args.Q)
	r.launch(func() error { return r.device.HSTU(a.args) })
	exact, plain := twice(r, func(round reference.Rounding) matrix { return a.host.Forward(round, a.checked) })
	if c.golden {
		exact = a.given["out"]
	}
	a.expect(r, "Out", a.args.Out, valueFactor, exact, plain)
}

func (c attentionCase) backward(r *rig) {
	a := c.setUp(r)
	dOut, outputs := a.draw(r, "dout"), a.triple(r, "DQ", "DK", "DV")
	args := kernels.HSTUBackward{
		HSTU: a.args, DOut: a.fill(r, r.blank("DOut", r.float, a.rows.capacity, c.heads.Cols()), dOut),
		DQ: r.writable(outputs[0]), DK: r.writable(outputs[1]), DV: r.writable(outputs[2]),
	}
	var positionStart, timeStart matrix
	if c.times.name != "" {
		args.DPosition, positionStart = r.accumulator("DPosition", 1, 2*c.positions-1, float64(args.Scale))
		args.DTime, timeStart = r.accumulator("DTime", 1, kernels.TimeBuckets, float64(args.Scale))
	}
	operation := func() error { return r.device.HSTUBackward(args) }
	r.launch(operation)
	exact, plain := twice(r, func(round reference.Rounding) reference.HSTUGradients { return a.host.Backward(round, a.checked, dOut) })
	if c.golden {
		exact.DQ, exact.DK, exact.DV = a.given["dq"], a.given["dk"], a.given["dv"]
	}
	a.expect(r, "DQ", args.DQ, gradientFactor, exact.DQ, plain.DQ)
	a.expect(r, "DK", args.DK, gradientFactor, exact.DK, plain.DK)
	a.expect(r, "DV", args.DV, gradientFactor, exact.DV, plain.DV)
	if c.times.name == "" {
		return
	}
	if c.sampled > 0 {
		// The reference summed the tables over the checked queries only, so silence the others.
		a.fill(r, args.DOut, reference.New(1, dOut.Cols))
		for _, row := range a.checked {
			r.fill(args.DOut.SliceRows(row, 1), 1, spread(matrix{Rows: 1, Cols: dOut.Cols, Data: dOut.Row(row)}, c.heads, math.NaN()))
		}
		r.launch(operation)
	}
	r.expectSum("DPosition", args.DPosition, positionStart, exact.DPosition, r.bound(gradientFactor, exact.DPosition, plain.DPosition))
	r.expectSum("DTime", args.DTime, timeStart, exact.DTime, r.bound(gradientFactor, exact.DTime, plain.DTime))
}
