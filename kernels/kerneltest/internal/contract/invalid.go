package contract

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

func invalidCases(l *rig.List) {
	l.Add("memory", invalidMemory)
	l.Add("elementwise", invalidElementwise)
	l.Add("MatMul", invalidMatMul)
	l.Add("FP8", invalidFP8)
	l.Add("Norm", invalidNorm)
	l.Add("Embed", invalidEmbed)
	l.Add("QuantizeHeads", invalidQuantizeHeads)
	l.Add("training", invalidTraining)
	l.Add("blocks", invalidBlocks)
	l.Add("optimisers", invalidOptimisers)
	l.Add("retrieval", invalidSearch)
}

func invalidMemory(r *rig.Rig) {
	_, err := r.Device.Alloc(-1)
	r.ExpectRefusal("Alloc(-1)", err)
	buffer, data := r.Int32s(4).Buffer, make([]byte, 8)
	for _, offset := range []int{-1, 9, 1 << 62} {
		r.ExpectRefusal("Write outside the buffer", r.Device.Write(buffer, offset, data))
		r.ExpectRefusal("Read outside the buffer", r.Device.Read(data, buffer, offset))
	}
	r.ExpectRefusal("Write to no buffer", r.Device.Write(nil, 0, data))
	if !r.Stopped {
		buffer.Free()
		r.ExpectRefusal("Read from a freed buffer", r.Device.Read(data, buffer, 0))
	}
}

func invalidElementwise(r *rig.Rig) {
	a, b, c, live := r.Floats(4, 16), r.Floats(4, 16), r.Floats(4, 16), r.Int32s(1)
	rig.Refusals(r, r.Device.Copy, kernels.Copy{From: a, To: b, Live: live}, map[string]func(*kernels.Copy){
		"Copy to fewer columns": func(args *kernels.Copy) { args.To.Cols-- },
	})
	rig.Refusals(r, r.Device.Add, kernels.Add{A: a, B: b, Out: c, Live: live}, map[string]func(*kernels.Add){
		"Add without B": func(args *kernels.Add) { args.B = kernels.Tensor{} },
	})
	rig.Refusals(r, r.Device.SiLUBackward, kernels.SiLUBackward{Pre: a, DOut: b, DPre: c, Live: live}, map[string]func(*kernels.SiLUBackward){
		"SiLUBackward into Pre": func(args *kernels.SiLUBackward) { args.DPre = args.Pre },
	})
	rig.Refusals(r, r.Device.ColumnSum, kernels.ColumnSum{X: a, Sum: r.F32s(1, 16), Live: live}, map[string]func(*kernels.ColumnSum){
		"ColumnSum of fewer columns": func(args *kernels.ColumnSum) { args.X.Cols-- },
	})
}

func invalidMatMul(r *rig.Rig) {
	valid := kernels.MatMul{
		A: r.Floats(16, 16), B: r.Floats(16, 16), C: r.Floats(16, 16), Live: r.Int32s(1),
		Epilogue: kernels.Epilogue{Bias: r.F32s(1, 16), SiLU: true, Pre: r.Floats(16, 16), Residual: r.Floats(16, 16)},
	}
	rig.Refusals(r, r.Device.MatMul, valid, map[string]func(*kernels.MatMul){
		"unknown layout":      func(args *kernels.MatMul) { args.Layout = 3 },
		"two sizes of K":      func(args *kernels.MatMul) { args.B.Cols-- },
		"short bias":          func(args *kernels.MatMul) { args.Bias.Cols-- },
		"Pre without SiLU":    func(args *kernels.MatMul) { args.SiLU = false },
		"C is A":              func(args *kernels.MatMul) { args.C = args.A },
		"TN with an epilogue": func(args *kernels.MatMul) { args.Layout, args.C = kernels.TN, r.F32s(16, 16) },
	})
}

func invalidFP8(r *rig.Rig) {
	a, b := r.ZeroFP8(kernels.Block1x128, 16, 256), r.ZeroFP8(kernels.Block128x128, 256, 256)
	rig.Refusals(r, r.Device.MatMulFP8, kernels.MatMulFP8{A: a, B: b, C: r.Floats(16, 256), Live: r.Int32s(1)}, map[string]func(*kernels.MatMulFP8){
		"too few scales":               func(args *kernels.MatMulFP8) { args.A.Scales.Cols-- },
		"two sizes of K":               func(args *kernels.MatMulFP8) { args.B.Codes.Cols-- },
		"rows with blocks":             func(args *kernels.MatMulFP8) { args.A = r.ZeroFP8(kernels.BlockRow, 16, 256) },
		"no block":                     func(args *kernels.MatMulFP8) { args.A.Block = kernels.Block{} },
		"Accumulate with 128×128 in B": func(args *kernels.MatMulFP8) { args.Accumulate, args.C = true, r.F32s(16, 256) },
	})
	valid := kernels.Quantize{X: r.Floats(16, 256), Out: a, Transposed: r.ZeroFP8(kernels.Block1x128, 256, 16), Live: r.Int32s(1)}
	rig.Refusals(r, r.Device.Quantize, valid, map[string]func(*kernels.Quantize){
		"no output":          func(args *kernels.Quantize) { *args = kernels.Quantize{X: args.X} },
		"unsupported block":  func(args *kernels.Quantize) { args.Out.Block.Cols = 200 },
		"transposed by rows": func(args *kernels.Quantize) { args.Transposed.Block = kernels.BlockRow },
		"negative bound":     func(args *kernels.Quantize) { args.Bound = -1 },
	})
}

func invalidNorm(r *rig.Rig) {
	norm := kernels.Norm{Eps: 1e-6, X: r.Floats(4, 16), Gate: r.Floats(4, 16), Dropout: kernels.Dropout{Rate: 0.5, Random: r.ZeroKeys(4)}, Live: r.Int32s(1)}
	backward := kernels.NormBackward{Norm: norm, DOut: r.Floats(4, 16), Residual: r.Floats(4, 16), DX: r.Floats(4, 16), DGate: r.Floats(4, 16)}
	norm.Out, norm.Quantized = r.Floats(4, 16), r.ZeroFP8(kernels.BlockRow, 4, 16)
	rig.Refusals(r, r.Device.Norm, norm, map[string]func(*kernels.Norm){
		"unknown kind":           func(args *kernels.Norm) { args.Kind = 9 },
		"no output":              func(args *kernels.Norm) { *args = kernels.Norm{Eps: args.Eps, X: args.X} },
		"dropout of 1":           func(args *kernels.Norm) { args.Dropout.Rate = 1 },
		"dropout without keys":   func(args *kernels.Norm) { args.Dropout.Keys = kernels.Tensor{} },
		"heads of another width": func(args *kernels.Norm) { args.Heads = rig.TightHeads(3, 8) },
		"square blocks":          func(args *kernels.Norm) { args.Quantized = r.ZeroFP8(kernels.Block128x128, 4, 16) },
		"too wide": func(args *kernels.Norm) {
			*args = kernels.Norm{Eps: args.Eps, X: r.Floats(1, kernels.MaxRowWidth+1), Out: r.Floats(1, kernels.MaxRowWidth+1)}
		},
	})
	rig.Refusals(r, r.Device.NormBackward, backward, map[string]func(*kernels.NormBackward){
		"Gate without DGate": func(args *kernels.NormBackward) { args.DGate = kernels.Tensor{} },
		"DGate without Gate": func(args *kernels.NormBackward) { args.Gate = kernels.Tensor{} },
	})
}

func invalidEmbed(r *rig.Rig) {
	embed := kernels.Embed{
		Items: kernels.Lookup{Table: r.Floats(9, 16), IDs: r.Int32s(4)}, Positions: kernels.Lookup{Table: r.Floats(5, 16), IDs: r.Int32s(4)},
		Scale: 1, Dropout: kernels.Dropout{Rate: 0.5, Random: r.ZeroKeys(4)}, Live: r.Int32s(1),
	}
	backward := kernels.EmbedBackward{Embed: embed, DOut: r.Floats(4, 16), DItems: r.F32s(9, 16), DPositions: r.F32s(5, 16)}
	embed.Out = r.Floats(4, 16)
	rig.Refusals(r, r.Device.Embed, embed, map[string]func(*kernels.Embed){
		"tables of two widths":  func(args *kernels.Embed) { args.Positions.Table.Cols-- },
		"positions without ids": func(args *kernels.Embed) { args.Positions.IDs = kernels.Tensor{} },
	})
	rig.Refusals(r, r.Device.EmbedBackward, backward, map[string]func(*kernels.EmbedBackward){
		"Positions without DPositions": func(args *kernels.EmbedBackward) { args.DPositions = kernels.Tensor{} },
		"DPositions without Positions": func(args *kernels.EmbedBackward) { args.Positions = kernels.Lookup{} },
	})
}

func invalidTraining(r *rig.Rig) {
	negatives := r.Zeros(kernels.I32, 4, 7)
	sample := kernels.SampleNegatives{Random: r.ZeroKeys(4), Count: 9, Out: negatives, Live: r.Int32s(1)}
	rig.Refusals(r, r.Device.SampleNegatives, sample, map[string]func(*kernels.SampleNegatives){
		"nothing to draw from": func(args *kernels.SampleNegatives) { args.Count = 0 },
		"ids beyond I32":       func(args *kernels.SampleNegatives) { args.First = 1<<31 - 2 },
	})
	softmax := kernels.SampledSoftmax{
		Queries: r.Floats(4, 16), Table: r.Floats(9, 16), Positives: r.Int32s(4), Negatives: negatives,
		Temperature: 1, DScores: r.F32s(4, 8), Live: r.Int32s(1),
	}
	backward := kernels.SampledSoftmaxBackward{SampledSoftmax: softmax, DTable: r.F32s(9, 16)}
	softmax.Loss, softmax.DQueries = r.F32s(1, 1), r.Floats(4, 16)
	rig.Refusals(r, r.Device.SampledSoftmax, softmax, map[string]func(*kernels.SampledSoftmax){
		"temperature 0":             func(args *kernels.SampledSoftmax) { args.Temperature = 0 },
		"no score for the positive": func(args *kernels.SampledSoftmax) { args.DScores.Cols-- },
	})
	rig.Refusals(r, r.Device.SampledSoftmaxBackward, backward, map[string]func(*kernels.SampledSoftmaxBackward){
		"short DTable": func(args *kernels.SampledSoftmaxBackward) { args.DTable.Rows-- },
	})
	update := kernels.AdamW{
		Weights: r.F32s(1, 16), Grads: r.F32s(1, 16), Mean: r.F32s(1, 16), Variance: r.F32s(1, 16), Working: r.Floats(1, 16),
		Step: r.F32s(1, 3), Beta1: 0.9, Beta2: 0.98, Eps: 1e-8,
	}
	rig.Refusals(r, r.Device.AdamW, update, map[string]func(*kernels.AdamW){
		"short Grads": func(args *kernels.AdamW) { args.Grads.Cols-- },
		"Beta2 of 1":  func(args *kernels.AdamW) { args.Beta2 = 1 },
	})
}

func invalidSearch(r *rig.Rig) {
	search := kernels.Search{Queries: r.Floats(4, 16), Items: r.Floats(9, 16), ExcludedOffsets: r.Int32s(5), Excluded: r.Int32s(3), Live: r.Int32s(1)}
	search.Bias, search.Masks, search.MaskOf = r.F32s(1, 9), r.Zeros(kernels.I32, 2, 1), r.Int32s(4)
	search.BoostOffsets, search.BoostMasks, search.Boosts = r.Int32s(5), r.Int32s(3), r.F32s(1, 3)
	search.TermOffsets, search.TermItems, search.Terms = r.Int32s(5), r.Int32s(3), r.F32s(1, 3)
	rig.Refusals(r, r.Device.TopK, kernels.TopK{Search: search, IDs: r.Zeros(kernels.I32, 4, 8), Scores: r.F32s(4, 8)}, map[string]func(*kernels.TopK){
		"two sizes of K":             func(args *kernels.TopK) { args.Scores.Cols-- },
		"items of another width":     func(args *kernels.TopK) { args.Items.Cols-- },
		"exclusions without offsets": func(args *kernels.TopK) { args.ExcludedOffsets = kernels.Tensor{} },
		"short excluded scores":      func(args *kernels.TopK) { args.ExcludedScores = r.F32s(1, args.Excluded.Cols-1) },
		"negative First":             func(args *kernels.TopK) { args.First = -1 },
		"infinite Scale":             func(args *kernels.TopK) { args.Scale = float32(math.Inf(1)) },
		"a short bias":               func(args *kernels.TopK) { args.Bias.Cols-- },
		"short masks":                func(args *kernels.TopK) { args.Masks.Cols-- },
		"masks without MaskOf":       func(args *kernels.TopK) { args.MaskOf = kernels.Tensor{} },
		"MaskOf without masks":       func(args *kernels.TopK) { args.Masks = kernels.Tensor{} },
		"boosts without masks":       func(args *kernels.TopK) { args.Masks, args.MaskOf = kernels.Tensor{}, kernels.Tensor{} },
		"fewer boosts than rows":     func(args *kernels.TopK) { args.Boosts.Cols-- },
		"terms without offsets":      func(args *kernels.TopK) { args.TermOffsets = kernels.Tensor{} },
		"fewer terms than items":     func(args *kernels.TopK) { args.Terms.Cols-- },
	})
	rig.Refusals(r, r.Device.Rank, kernels.Rank{Search: search, Targets: r.Int32s(4), Ranks: r.Int32s(4)}, map[string]func(*kernels.Rank){
		"too few targets": func(args *kernels.Rank) { args.Targets.Cols-- },
	})
}

func invalidQuantizeHeads(r *rig.Rig) {
	valid := kernels.QuantizeHeads{
		X: r.Floats(4, 96), Heads: rig.TightHeads(3, 32), Groups: r.Int32s(4),
		Codes: r.Zeros(kernels.E4M3, 4, 96), Scales: r.F32s(4, 3), Live: r.Int32s(1),
	}
	rig.Refusals(r, r.Device.QuantizeHeads, valid, map[string]func(*kernels.QuantizeHeads){
		"no heads":               func(args *kernels.QuantizeHeads) { args.Heads = kernels.Heads{} },
		"heads of another width": func(args *kernels.QuantizeHeads) { args.Heads = rig.TightHeads(3, 16) },
		"too few groups":         func(args *kernels.QuantizeHeads) { args.Groups.Cols-- },
		"too few scales":         func(args *kernels.QuantizeHeads) { args.Scales.Cols-- },
		"no codes":               func(args *kernels.QuantizeHeads) { args.Codes = kernels.Tensor{} },
	})
}
