package kerneltest

import (
	"errors"
	"math"
	"reflect"

	"github.com/transducer/transducer/kernels"
)

func (r *rig) expectRefusal(what string, err error) {
	if !errors.Is(err, kernels.ErrInvalid) {
		r.failf("%s: got %v, want ErrInvalid", what, err)
	}
}

// refusals checks that an operation takes valid, and refuses it with any one tensor
// damaged or with any one of the faults.
func refusals[Args any](r *rig, operation func(Args) error, valid Args, faults map[string]func(*Args)) {
	if !r.ok(operation(valid)) {
		return
	}
	for name, spoil := range faults {
		args := valid
		spoil(&args)
		r.expectRefusal(name, operation(args))
	}
	freed, err := r.device.Alloc(1 << 16)
	if !r.ok(err) {
		return
	}
	freed.Free()
	args := valid
	eachTensor("", reflect.ValueOf(&args).Elem(), func(field string, t *kernels.Tensor) {
		for name, spoil := range map[string]func(){
			"of another type":     func() { t.Type = map[bool]kernels.DType{true: kernels.F32, false: kernels.I32}[t.Type == kernels.I32] },
			"past its buffer":     func() { t.Offset = t.Buffer.Size() },
			"before its buffer":   func() { t.Offset = -16 },
			"with a short stride": func() { t.Stride = t.Cols - 1 },
			"with another row":    func() { t.Rows++ },
			"in a freed buffer":   func() { t.Buffer = freed },
		} {
			spoil()
			r.expectRefusal(field+" "+name, operation(args))
			args = valid
		}
	})
}

func eachTensor(path string, value reflect.Value, visit func(field string, t *kernels.Tensor)) {
	if t, ok := value.Addr().Interface().(*kernels.Tensor); ok {
		if t.Present() {
			visit(path[1:], t)
		}
	} else if value.Kind() == reflect.Struct {
		for i := range value.NumField() {
			eachTensor(path+"."+value.Type().Field(i).Name, value.Field(i), visit)
		}
	}
}

// zeros makes a tensor that fills its buffer, so that one more row is always wrong.
func (r *rig) zeros(dtype kernels.DType, rows, cols int) kernels.Tensor {
	t, err := kernels.NewTensor(r.device, dtype, rows, cols)
	if r.ok(err) {
		r.regions[t.Buffer] = &region{}
	}
	return t
}

func (r *rig) floats(rows, cols int) kernels.Tensor { return r.zeros(r.float, rows, cols) }

func (r *rig) f32s(rows, cols int) kernels.Tensor { return r.zeros(kernels.F32, rows, cols) }

func (r *rig) list(length int) kernels.Tensor { return r.zeros(kernels.I32, 1, length) }

func (r *rig) zeroKeys(rows int) kernels.Random {
	return kernels.Random{Keys: r.zeros(kernels.I64, 1, rows)}
}

func (r *rig) zeroFP8(block kernels.Block, rows, cols int) kernels.Quantized {
	return kernels.Quantized{Codes: r.zeros(kernels.E4M3, rows, cols), Scales: r.f32s(block.Grid(rows, cols)), Block: block}
}

func invalidCases(l *list) {
	l.add("memory", invalidMemory)
	l.add("elementwise", invalidElementwise)
	l.add("MatMul", invalidMatMul)
	l.add("FP8", invalidFP8)
	l.add("Norm", invalidNorm)
	l.add("Embed", invalidEmbed)
	l.add("batch", invalidBatches)
	l.add("HSTU", invalidAttention)
	l.add("HSTU,cache", invalidCache)
	l.add("HSTU,fp8", invalidFP8Attention)
	l.add("HSTU,f16", invalidF16Attention)
	l.add("QuantizeHeads", invalidQuantizeHeads)
	l.add("training", invalidTraining)
	l.add("retrieval", invalidSearch)
}

func invalidMemory(r *rig) {
	_, err := r.device.Alloc(-1)
	r.expectRefusal("Alloc(-1)", err)
	buffer, data := r.list(4).Buffer, make([]byte, 8)
	for _, offset := range []int{-1, 9, 1 << 62} {
		r.expectRefusal("Write outside the buffer", r.device.Write(buffer, offset, data))
		r.expectRefusal("Read outside the buffer", r.device.Read(data, buffer, offset))
	}
	r.expectRefusal("Write to no buffer", r.device.Write(nil, 0, data))
	if !r.stopped {
		buffer.Free()
		r.expectRefusal("Read from a freed buffer", r.device.Read(data, buffer, 0))
	}
}

func invalidElementwise(r *rig) {
	a, b, c, live := r.floats(4, 16), r.floats(4, 16), r.floats(4, 16), r.list(1)
	refusals(r, r.device.Copy, kernels.Copy{From: a, To: b, Live: live}, map[string]func(*kernels.Copy){
		"Copy to fewer columns": func(args *kernels.Copy) { args.To.Cols-- },
	})
	refusals(r, r.device.Add, kernels.Add{A: a, B: b, Out: c, Live: live}, map[string]func(*kernels.Add){
		"Add without B": func(args *kernels.Add) { args.B = kernels.Tensor{} },
	})
	refusals(r, r.device.SiLUBackward, kernels.SiLUBackward{Pre: a, DOut: b, DPre: c, Live: live}, map[string]func(*kernels.SiLUBackward){
		"SiLUBackward into Pre": func(args *kernels.SiLUBackward) { args.DPre = args.Pre },
	})
	refusals(r, r.device.ColumnSum, kernels.ColumnSum{X: a, Sum: r.f32s(1, 16), Live: live}, map[string]func(*kernels.ColumnSum){
		"ColumnSum of fewer columns": func(args *kernels.ColumnSum) { args.X.Cols-- },
	})
}

func invalidMatMul(r *rig) {
	valid := kernels.MatMul{
		A: r.floats(16, 16), B: r.floats(16, 16), C: r.floats(16, 16), Live: r.list(1),
		Epilogue: kernels.Epilogue{Bias: r.f32s(1, 16), SiLU: true, Pre: r.floats(16, 16), Residual: r.floats(16, 16)},
	}
	refusals(r, r.device.MatMul, valid, map[string]func(*kernels.MatMul){
		"unknown layout":      func(args *kernels.MatMul) { args.Layout = 3 },
		"two sizes of K":      func(args *kernels.MatMul) { args.B.Cols-- },
		"short bias":          func(args *kernels.MatMul) { args.Bias.Cols-- },
		"Pre without SiLU":    func(args *kernels.MatMul) { args.SiLU = false },
		"C is A":              func(args *kernels.MatMul) { args.C = args.A },
		"TN with an epilogue": func(args *kernels.MatMul) { args.Layout, args.C = kernels.TN, r.f32s(16, 16) },
	})
}

func invalidFP8(r *rig) {
	a, b := r.zeroFP8(kernels.Block1x128, 16, 256), r.zeroFP8(kernels.Block128x128, 256, 256)
	refusals(r, r.device.MatMulFP8, kernels.MatMulFP8{A: a, B: b, C: r.floats(16, 256), Live: r.list(1)}, map[string]func(*kernels.MatMulFP8){
		"too few scales":               func(args *kernels.MatMulFP8) { args.A.Scales.Cols-- },
		"two sizes of K":               func(args *kernels.MatMulFP8) { args.B.Codes.Cols-- },
		"rows with blocks":             func(args *kernels.MatMulFP8) { args.A = r.zeroFP8(kernels.BlockRow, 16, 256) },
		"no block":                     func(args *kernels.MatMulFP8) { args.A.Block = kernels.Block{} },
		"Accumulate with 128×128 in B": func(args *kernels.MatMulFP8) { args.Accumulate, args.C = true, r.f32s(16, 256) },
	})
	valid := kernels.Quantize{X: r.floats(16, 256), Out: a, Transposed: r.zeroFP8(kernels.Block1x128, 256, 16), Live: r.list(1)}
	refusals(r, r.device.Quantize, valid, map[string]func(*kernels.Quantize){
		"no output":          func(args *kernels.Quantize) { *args = kernels.Quantize{X: args.X} },
		"unsupported block":  func(args *kernels.Quantize) { args.Out.Block.Cols = 200 },
		"transposed by rows": func(args *kernels.Quantize) { args.Transposed.Block = kernels.BlockRow },
		"negative bound":     func(args *kernels.Quantize) { args.Bound = -1 },
	})
}

func invalidNorm(r *rig) {
	norm := kernels.Norm{Eps: 1e-6, X: r.floats(4, 16), Gate: r.floats(4, 16), Dropout: kernels.Dropout{Rate: 0.5, Random: r.zeroKeys(4)}, Live: r.list(1)}
	backward := kernels.NormBackward{Norm: norm, DOut: r.floats(4, 16), Residual: r.floats(4, 16), DX: r.floats(4, 16), DGate: r.floats(4, 16)}
	norm.Out, norm.Quantized = r.floats(4, 16), r.zeroFP8(kernels.BlockRow, 4, 16)
	refusals(r, r.device.Norm, norm, map[string]func(*kernels.Norm){
		"unknown kind":           func(args *kernels.Norm) { args.Kind = 9 },
		"no output":              func(args *kernels.Norm) { *args = kernels.Norm{Eps: args.Eps, X: args.X} },
		"dropout of 1":           func(args *kernels.Norm) { args.Dropout.Rate = 1 },
		"dropout without keys":   func(args *kernels.Norm) { args.Dropout.Keys = kernels.Tensor{} },
		"heads of another width": func(args *kernels.Norm) { args.Heads = tightHeads(3, 8) },
		"square blocks":          func(args *kernels.Norm) { args.Quantized = r.zeroFP8(kernels.Block128x128, 4, 16) },
		"too wide": func(args *kernels.Norm) {
			*args = kernels.Norm{Eps: args.Eps, X: r.floats(1, kernels.MaxRowWidth+1), Out: r.floats(1, kernels.MaxRowWidth+1)}
		},
	})
	refusals(r, r.device.NormBackward, backward, map[string]func(*kernels.NormBackward){
		"Gate without DGate": func(args *kernels.NormBackward) { args.DGate = kernels.Tensor{} },
		"DGate without Gate": func(args *kernels.NormBackward) { args.Gate = kernels.Tensor{} },
	})
}

func invalidEmbed(r *rig) {
	embed := kernels.Embed{
		Items: kernels.Lookup{Table: r.floats(9, 16), IDs: r.list(4)}, Positions: kernels.Lookup{Table: r.floats(5, 16), IDs: r.list(4)},
		Scale: 1, Dropout: kernels.Dropout{Rate: 0.5, Random: r.zeroKeys(4)}, Live: r.list(1),
	}
	backward := kernels.EmbedBackward{Embed: embed, DOut: r.floats(4, 16), DItems: r.f32s(9, 16), DPositions: r.f32s(5, 16)}
	embed.Out = r.floats(4, 16)
	refusals(r, r.device.Embed, embed, map[string]func(*kernels.Embed){
		"tables of two widths":  func(args *kernels.Embed) { args.Positions.Table.Cols-- },
		"positions without ids": func(args *kernels.Embed) { args.Positions.IDs = kernels.Tensor{} },
	})
	refusals(r, r.device.EmbedBackward, backward, map[string]func(*kernels.EmbedBackward){
		"Positions without DPositions": func(args *kernels.EmbedBackward) { args.DPositions = kernels.Tensor{} },
		"DPositions without Positions": func(args *kernels.EmbedBackward) { args.Positions = kernels.Lookup{} },
	})
}

func invalidTraining(r *rig) {
	negatives := r.zeros(kernels.I32, 4, 7)
	sample := kernels.SampleNegatives{Random: r.zeroKeys(4), Count: 9, Out: negatives, Live: r.list(1)}
	refusals(r, r.device.SampleNegatives, sample, map[string]func(*kernels.SampleNegatives){
		"nothing to draw from": func(args *kernels.SampleNegatives) { args.Count = 0 },
		"ids beyond I32":       func(args *kernels.SampleNegatives) { args.First = 1<<31 - 2 },
	})
	softmax := kernels.SampledSoftmax{
		Queries: r.floats(4, 16), Table: r.floats(9, 16), Positives: r.list(4), Negatives: negatives,
		Temperature: 1, DScores: r.f32s(4, 8), Live: r.list(1),
	}
	backward := kernels.SampledSoftmaxBackward{SampledSoftmax: softmax, DTable: r.f32s(9, 16)}
	softmax.Loss, softmax.DQueries = r.f32s(1, 1), r.floats(4, 16)
	refusals(r, r.device.SampledSoftmax, softmax, map[string]func(*kernels.SampledSoftmax){
		"temperature 0":             func(args *kernels.SampledSoftmax) { args.Temperature = 0 },
		"no score for the positive": func(args *kernels.SampledSoftmax) { args.DScores.Cols-- },
	})
	refusals(r, r.device.SampledSoftmaxBackward, backward, map[string]func(*kernels.SampledSoftmaxBackward){
		"short DTable": func(args *kernels.SampledSoftmaxBackward) { args.DTable.Rows-- },
	})
	update := kernels.AdamW{
		Weights: r.f32s(1, 16), Grads: r.f32s(1, 16), Mean: r.f32s(1, 16), Variance: r.f32s(1, 16), Working: r.floats(1, 16),
		Step: r.f32s(1, 3), Beta1: 0.9, Beta2: 0.98, Eps: 1e-8,
	}
	refusals(r, r.device.AdamW, update, map[string]func(*kernels.AdamW){
		"short Grads": func(args *kernels.AdamW) { args.Grads.Cols-- },
		"Beta2 of 1":  func(args *kernels.AdamW) { args.Beta2 = 1 },
	})
}

func invalidSearch(r *rig) {
	search := kernels.Search{Queries: r.floats(4, 16), Items: r.floats(9, 16), ExcludedOffsets: r.list(5), Excluded: r.list(3), Live: r.list(1)}
	search.Bias, search.Masks, search.MaskOf = r.f32s(1, 9), r.zeros(kernels.I32, 2, 1), r.list(4)
	search.TermOffsets, search.TermItems, search.Terms = r.list(5), r.list(3), r.f32s(1, 3)
	refusals(r, r.device.TopK, kernels.TopK{Search: search, IDs: r.zeros(kernels.I32, 4, 8), Scores: r.f32s(4, 8)}, map[string]func(*kernels.TopK){
		"two sizes of K":             func(args *kernels.TopK) { args.Scores.Cols-- },
		"items of another width":     func(args *kernels.TopK) { args.Items.Cols-- },
		"exclusions without offsets": func(args *kernels.TopK) { args.ExcludedOffsets = kernels.Tensor{} },
		"negative First":             func(args *kernels.TopK) { args.First = -1 },
		"infinite Scale":             func(args *kernels.TopK) { args.Scale = float32(math.Inf(1)) },
		"a short bias":               func(args *kernels.TopK) { args.Bias.Cols-- },
		"short masks":                func(args *kernels.TopK) { args.Masks.Cols-- },
		"masks without MaskOf":       func(args *kernels.TopK) { args.MaskOf = kernels.Tensor{} },
		"MaskOf without masks":       func(args *kernels.TopK) { args.Masks = kernels.Tensor{} },
		"terms without offsets":      func(args *kernels.TopK) { args.TermOffsets = kernels.Tensor{} },
		"fewer terms than items":     func(args *kernels.TopK) { args.Terms.Cols-- },
	})
	refusals(r, r.device.Rank, kernels.Rank{Search: search, Targets: r.list(4), Ranks: r.list(4)}, map[string]func(*kernels.Rank){
		"too few targets": func(args *kernels.Rank) { args.Targets.Cols-- },
	})
}
