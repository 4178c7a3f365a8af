package attention

import (
	"cmp"
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// side is the rows of the queries, or those of the keys and values.
type side struct {
	slots    kernels.Slots
	capacity int
	used     []bool // up to the last offset; false in a poisoned sequence
	checked  []int
}

func (c attentionCase) side(slots kernels.Slots, capacity int) side {
	s := side{slots: slots, capacity: capacity, used: make([]bool, rig.LastOffset(slots))}
	var written []int
	for _, sequence := range reference.Sequences(kernels.Batch{Queries: slots}) {
		for row := sequence.FirstQuery; row < int(slots.Offsets[sequence.Index+1]) && !c.isPoisoned(sequence); row++ {
			s.used[row], written = row < sequence.FirstQuery+sequence.Queries, append(written, row)
		}
	}
	for _, index := range rig.SampleRows(len(written), cmp.Or(c.sampled, len(written))) {
		s.checked = append(s.checked, written[index])
	}
	return s
}

func (c attentionCase) isPoisoned(s reference.Sequence) bool { return c.poisoned && s.Index%3 == 1 }

// fill sets the used rows of t, and leaves NaN in the others and in the padding of heads.
func (s side) fill(r *rig.Rig, t kernels.Tensor, heads kernels.Heads, values reference.Matrix) kernels.Tensor {
	padding := math.NaN()
	if t.Type == kernels.E4M3 {
		padding = 0x7F
	}
	r.Fill(t, len(s.used), rig.Spread(values, heads, padding))
	for row, used := range s.used {
		if !used && !r.Stopped {
			span := t.SliceRows(row, 1)
			copy(r.Regions[t.Buffer].Image[span.Offset:], slices.Repeat([]byte{0xFF}, span.Bytes()))
		}
	}
	return t
}

// attention is a case once it is set up.
type attention struct {
	attentionCase
	args          kernels.HSTU
	host          reference.HSTU
	queries, keys side
	dtype         kernels.DType // of Out
}

func (c attentionCase) setUp(r *rig.Rig, backward bool) *attention {
	a := &attention{attentionCase: c, dtype: r.Float}
	if c.f16 {
		a.dtype = kernels.F16
	}
	a.args = kernels.HSTU{Heads: c.heads, ValueHeads: c.valueHeads, Alpha: cmp.Or(c.alpha, float32(1/math.Sqrt(float64(c.heads.Size)))), Scale: 1.0 / 211}
	a.valueHeads = cmp.Or(c.valueHeads, c.heads)
	if c.zeroAlpha {
		a.args.Alpha = 0
	}
	var cacheRows int
	if c.golden != nil {
		a.host, a.args.Alpha, a.args.Scale = c.golden.HSTU, float32(c.golden.Alpha), float32(c.golden.Scale)
	} else {
		a.host = reference.HSTU{Heads: c.heads.Count, Alpha: float64(a.args.Alpha), Scale: float64(a.args.Scale)}
		a.host.Batch, cacheRows = c.drawBatch(r)
	}
	capacity := c.capacityFor(a.host.Batch, cacheRows)
	capacity.Backward = backward
	a.args.Schedule = uploadSchedule(r, capacity, a.host.Batch)
	a.queries, a.keys = c.side(a.host.Batch.Queries, capacity.Queries), c.side(keySlots(a.host.Batch), capacity.Keys)
	a.setOperands(r)
	if c.times.name != "" {
		a.setRelativeBias(r)
	}
	if c.denseHeads > 0 {
		a.setDenseBias(r)
	}
	if cacheRows > 0 {
		a.setCache(r)
	}
	return a
}

// draw gives values that are exact in the operands' type, with the rows of a tall tensor.
func (a *attention) draw(r *rig.Rig, rows, cols int, deviation float64) reference.Matrix {
	if !a.f16 {
		return r.Tall(rows, cols, deviation)
	}
	return reference.Generate(min(rows, rig.Period), cols, func(int, int) float64 { return reference.F16(deviation * r.Random.NormFloat64()) })
}

func (a *attention) drawHeads(r *rig.Rig, rows int, heads kernels.Heads) reference.Matrix {
	return a.draw(r, rows, heads.Count*heads.Size, 1)
}

// ofKeys is as many of the heads as K and V have.
func (c attentionCase) ofKeys(heads kernels.Heads) kernels.Heads {
	heads.Count = cmp.Or(c.keyHeads, heads.Count)
	return heads
}

// triple makes three blank tensors. Packed, they follow a fourth in the model's order: U, V, Q, K.
func (a *attention) triple(r *rig.Rig, dtype kernels.DType, qName, kName, vName string) (q, k, v kernels.Tensor) {
	queries, keys := a.queries.capacity, a.keys.capacity
	cols, keyCols, valueCols := a.heads.Cols(), a.ofKeys(a.heads).Cols(), a.ofKeys(a.valueHeads).Cols()
	if !a.packed {
		return r.Blank(qName, dtype, queries, cols), r.Blank(kName, dtype, keys, keyCols), r.Blank(vName, dtype, keys, valueCols)
	}
	all := r.Blank("U|"+vName+"|"+qName+"|"+kName, dtype, max(queries, keys), 2*valueCols+cols+keyCols)
	return all.SliceRows(0, queries).SliceCols(2*valueCols, cols), all.SliceRows(0, keys).SliceCols(2*valueCols+cols, keyCols), all.SliceRows(0, keys).SliceCols(valueCols, valueCols)
}

func (a *attention) setOperands(r *rig.Rig) {
	args, host := &a.args, &a.host
	if a.fp8 != "" {
		args.Q, args.K, args.V = a.triple(r, kernels.E4M3, "Q", "K", "V")
		args.Scales.Q, host.Q, host.Scales.Q = a.quantized(r, "Q", args.Q, a.queries, a.heads)
		args.Scales.K, host.K, host.Scales.K = a.quantized(r, "K", args.K, a.keys, a.heads)
		args.Scales.V, host.V, host.Scales.V = a.quantized(r, "V", args.V, a.keys, a.valueHeads)
		return
	}
	keyHeads, valueHeads := a.ofKeys(a.heads), a.ofKeys(a.valueHeads)
	if a.golden == nil {
		queries, keys := len(a.queries.used), len(a.keys.used)
		host.Q, host.K, host.V = a.drawHeads(r, queries, a.heads), a.drawHeads(r, keys, keyHeads), a.drawHeads(r, keys, valueHeads)
	}
	q, k, v := a.triple(r, a.dtype, "Q", "K", "V")
	args.Q, args.K, args.V = a.queries.fill(r, q, a.heads, host.Q), a.keys.fill(r, k, keyHeads, host.K), a.keys.fill(r, v, valueHeads, host.V)
}

// quantized fills t with codes. It returns their scales on the device, and the codes' values and scales on the host.
func (a *attention) quantized(r *rig.Rig, name string, t kernels.Tensor, s side, heads kernels.Heads) (_ kernels.Tensor, values, scales reference.Matrix) {
	var codes reference.Matrix
	rows, groups := len(s.used), a.fp8.Groups(s.slots)
	if a.sampled == 0 {
		codes, scales = reference.QuantizeHeads(quantize.UnevenHeads(r, groups, heads), heads.Count, groups, rows, a.fp8.AllHeads())
	} else {
		// Quantising every row would take long, so the codes repeat, under scales that do not.
		x := a.drawHeads(r, rows, heads)
		codes, scales = reference.QuantizeHeads(x, heads.Count, make([]int, x.Rows), 1, false)
		sizes, common := r.Tall(rows, heads.Count, 0.2).Map(math.Exp), scales
		scales = reference.Generate(rows, heads.Count, func(row, head int) float64 { return reference.F32(common.At(0, head) * sizes.At(groups[row], head)) })
	}
	s.fill(r, t, heads, codes)
	onDevice := s.fill(r, r.Blank("Scales."+name, kernels.F32, s.capacity, heads.Count), rig.TightHeads(heads.Count, 1), scales)
	return onDevice, codes.Map(func(code float64) float64 { return reference.E4M3Value(byte(code)) }), scales
}

// biasDeviation makes a bias count beside Q·K.
func (a *attention) biasDeviation() float64 {
	return 0.5 / min(math.Abs(float64(cmp.Or(a.args.Alpha, 1))), 1)
}

func (a *attention) setRelativeBias(r *rig.Rig) {
	host := reference.RelativeBias{Position: r.Normal(1, 2*a.positions-1, a.biasDeviation()), Time: r.Normal(1, kernels.TimeBuckets, a.biasDeviation())}
	queries, keys := len(a.queries.used), len(a.keys.used)
	host.QueryTimes, host.KeyTimes = a.times.times(r, max(queries, keys))
	a.host.Bias, a.args.Bias = host, kernels.RelativeBias{
		QueryTimes: rig.Integers(r, "QueryTimes", kernels.I64, a.queries.capacity, host.QueryTimes[:queries]),
		KeyTimes:   rig.Integers(r, "KeyTimes", kernels.I64, a.keys.capacity, host.KeyTimes[:keys]),
		Position:   r.Constant("Position", kernels.F32, host.Position),
		Time:       r.Constant("Time", kernels.F32, host.Time),
	}
}

// setDenseBias leaves NaN wherever no query sees a key.
func (a *attention) setDenseBias(r *rig.Rig) {
	capacity, given := a.args.Schedule.Capacity, a.host.DenseBias.Values
	rows, cols := capacity.Sequences*a.denseHeads*capacity.Longest, capacity.Longest
	if !given.Present() {
		given = a.draw(r, rows, cols, a.biasDeviation())
	}
	bias := reference.DenseBias{Values: reference.Matrix{Rows: rows, Cols: cols, Data: slices.Repeat([]float64{math.NaN()}, rows*cols)}, Heads: a.denseHeads}
	for _, s := range reference.Sequences(a.host.Batch) {
		for query := max(-s.Position(0), 0); query < s.Queries && !a.isPoisoned(s); query++ {
			for head := range a.denseHeads {
				row := bias.Row(s.Index, head, s.Position(query))
				for key := range s.Keys {
					if s.Sees(query, key) {
						bias.Values.Row(row)[key] = given.At(row, key)
					}
				}
			}
		}
	}
	a.host.DenseBias, a.args.DenseBias = bias, kernels.DenseBias{Values: r.Constant("DenseBias", a.dtype, bias.Values), Heads: a.denseHeads}
}

// setCache leaves NaN in every row that holds no listed key.
func (a *attention) setCache(r *rig.Rig) {
	rows, size := a.args.Schedule.Capacity.CacheRows, a.paging.size
	keyHeads, valueHeads := a.ofKeys(a.heads), a.ofKeys(a.valueHeads)
	host := reference.Cache{K: a.drawHeads(r, rows, keyHeads), V: a.drawHeads(r, rows, valueHeads), PageSize: size}
	var cache kernels.Cache
	if a.paging.interleaved {
		both := r.Blank("Cache.K|V", a.dtype, rows+size, keyHeads.Cols())
		cache.K, cache.V = both.SliceRows(0, rows), both.SliceRows(size, rows)
	} else {
		cache.K, cache.V = r.Blank("Cache.K", a.dtype, rows, keyHeads.Cols()), r.Blank("Cache.V", a.dtype, rows, valueHeads.Cols())
	}
	k, v := rig.Spread(host.K, keyHeads, math.NaN()), rig.Spread(host.V, valueHeads, math.NaN())
	for _, s := range reference.Sequences(a.host.Batch) {
		for key := 0; key < s.Cached && !a.isPoisoned(s); key++ {
			row := int(s.Pages[key/size])*size + key%size
			r.Fill(cache.K.SliceRows(row, 1), 1, oneRow(k, row))
			r.Fill(cache.V.SliceRows(row, 1), 1, oneRow(v, row))
		}
	}
	if a.times.name != "" {
		_, host.Times = a.times.times(r, rows)
		cache.Times = rig.Integers(r, "Cache.Times", kernels.I64, rows, host.Times)
	}
	a.host.Cache, a.args.Cache = host, cache
}

func oneRow(m reference.Matrix, row int) reference.Matrix {
	return reference.Matrix{Rows: 1, Cols: m.Cols, Data: m.Row(row)}
}
