package check

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
)

const float = kernels.BF16

type memory struct{ size int }

func (m *memory) Size() int { return m.size }
func (m *memory) Free()     {}

func tensor(dtype kernels.DType, rows, cols int) kernels.Tensor {
	t := kernels.Tensor{Type: dtype, Rows: rows, Cols: cols, Stride: cols}
	t.Buffer = &memory{t.Bytes()}
	return t
}

func floats(rows, cols int) kernels.Tensor { return tensor(float, rows, cols) }
func f32s(rows, cols int) kernels.Tensor   { return tensor(kernels.F32, rows, cols) }
func i32s(rows, cols int) kernels.Tensor   { return tensor(kernels.I32, rows, cols) }

func fp8(rows, cols int, block kernels.Block) kernels.Quantized {
	return kernels.Quantized{Codes: tensor(kernels.E4M3, rows, cols), Scales: f32s(block.Grid(rows, cols)), Block: block}
}

var tensorFaults = map[string]func(*kernels.Tensor){
	"is missing":     func(t *kernels.Tensor) { t.Buffer = nil },
	"has type":       func(t *kernels.Tensor) { t.Type = 9 },
	"dimensions":     func(t *kernels.Tensor) { t.Stride = 1 << 31 },
	"has stride":     func(t *kernels.Tensor) { t.Stride-- },
	"has offset":     func(t *kernels.Tensor) { t.Offset = -8 },
	"passes the end": func(t *kernels.Tensor) { t.Offset = 8 },
}

// sweep accepts args without allocating, and then wants an error for every fault
// in every tensor that is given and for NaN in every number.
func sweep[A any](t *testing.T, check func(A, kernels.DType) error, args A) {
	op := reflect.TypeFor[A]().Name()
	t.Run(op, func(t *testing.T) {
		var err error
		if allocations := testing.AllocsPerRun(1, func() { err = check(args, float) }); err != nil || allocations > 0 {
			t.Fatalf("good arguments gave %v and %v allocations", err, allocations)
		}
		var walk func(reflect.Value)
		walk = func(v reflect.Value) {
			for field, value := range v.Fields() {
				switch p := value.Addr().Interface().(type) {
				case *kernels.Tensor:
					for cause, fault := range tensorFaults {
						if good := *p; good.Present() {
							fault(p)
							kerneltest.Refused(t, check(args, float), op, field.Name, cause)
							*p = good
						}
					}
				case *float32:
					good := *p
					*p = float32(math.NaN())
					kerneltest.Refused(t, check(args, float), op, field.Name, "NaN")
					*p = good
				default:
					if value.Kind() == reflect.Struct {
						walk(value)
					}
				}
			}
		}
		walk(reflect.ValueOf(&args).Elem())
	})
}

func TestEveryFieldIsChecked(t *testing.T) {
	const rows, cols = 5, 16
	x := func() kernels.Tensor { return floats(rows, cols) }
	keys := func() kernels.Tensor { return tensor(kernels.I64, 1, rows) }
	live, heads := i32s(1, 1), kernels.Heads{Count: 2, Size: 5, Stride: 8}
	dropout := kernels.Dropout{Rate: 0.5, Random: kernels.Random{Keys: keys()}}
	epilogue := kernels.Epilogue{Bias: f32s(1, cols), SiLU: true, Pre: x(), Residual: x()}

	sweep(t, Copy, kernels.Copy{From: x(), To: f32s(rows, cols), Live: live})
	sweep(t, Add, kernels.Add{A: x(), B: x(), Out: x(), Live: live})
	sweep(t, MatMul, kernels.MatMul{A: floats(rows, 3), B: floats(cols, 3), C: x(), Epilogue: epilogue, Live: live})
	sweep(t, MatMulFP8, kernels.MatMulFP8{
		A: fp8(rows, 200, kernels.Block1x128), B: fp8(cols, 200, kernels.Block128x128), C: x(), Epilogue: epilogue, Live: live,
	})
	sweep(t, Quantize, kernels.Quantize{
		X: x(), Out: fp8(rows, cols, kernels.BlockRow), Transposed: fp8(cols, rows, kernels.Block1x128), Live: live,
	})
	sweep(t, SiLUBackward, kernels.SiLUBackward{Pre: x(), DOut: x(), DPre: x(), Live: live})
	sweep(t, ColumnSum, kernels.ColumnSum{X: x(), Sum: f32s(1, cols), Live: live})
	sweep(t, SampleNegatives, kernels.SampleNegatives{Random: dropout.Random, Count: 1, Out: i32s(rows, 3), Live: live})
	sweep(t, AdamW, kernels.AdamW{
		Weights: f32s(1, 9), Grads: f32s(1, 9), Mean: f32s(1, 9), Variance: f32s(1, 9), Working: floats(1, 9), Step: f32s(1, 3),
	})

	norm := kernels.Norm{Heads: heads, X: x(), Gate: x(), Dropout: dropout, Live: live}
	sweep(t, NormBackward, kernels.NormBackward{Norm: norm, DOut: x(), Residual: x(), DX: x(), DGate: x()})
	norm.Out, norm.Quantized = x(), fp8(rows, cols, kernels.Block1x128)
	sweep(t, Norm, norm)

	embed := kernels.Embed{
		Items:     kernels.Lookup{Table: floats(7, cols), IDs: i32s(1, rows)},
		Positions: kernels.Lookup{Table: floats(3, cols), IDs: i32s(1, rows)}, Dropout: dropout, Live: live,
	}
	sweep(t, EmbedBackward, kernels.EmbedBackward{Embed: embed, DOut: x(), DItems: f32s(7, cols), DPositions: f32s(3, cols)})
	embed.Out = x()
	sweep(t, Embed, embed)

	bags := kernels.EmbedBags{
		Own: x(), Items: i32s(1, rows), Table: floats(7, cols), OwnDropout: 0.5, Key: tensor(kernels.I64, 1, 1), Live: live,
		Bags: kernels.Bags{Offsets: i32s(1, 4), Features: i32s(1, 9), Weights: f32s(1, 9)},
	}
	sweep(t, EmbedBagsBackward, kernels.EmbedBagsBackward{EmbedBags: bags, DOut: f32s(rows, cols), DOwn: f32s(rows, cols), DTable: f32s(7, cols)})
	bags.Out = x()
	sweep(t, EmbedBags, bags)

	capacity := kernels.Capacity{Sequences: 1, Queries: rows, Keys: rows, Longest: 4, Backward: true}
	attention := kernels.HSTU{
		Q: x(), K: x(), V: x(), Heads: heads, Schedule: kernels.Schedule{Capacity: capacity, Words: i32s(1, 4)},
		Bias:      kernels.RelativeBias{QueryTimes: keys(), KeyTimes: keys(), Position: f32s(1, 9), Time: f32s(1, kernels.TimeBuckets)},
		DenseBias: kernels.DenseBias{Values: floats(8, 4), Heads: 2},
	}
	codes := func() kernels.Tensor { return tensor(kernels.E4M3, rows, cols) }
	narrow := attention
	narrow.Q, narrow.K, narrow.V = codes(), codes(), codes()
	narrow.Scales = kernels.HeadScales{Q: f32s(rows, 2), K: f32s(rows, 2), V: f32s(rows, 2)}
	sweep(t, HSTUBackward, kernels.HSTUBackward{
		HSTU: narrow, DOut: x(), DQ: x(), DK: x(), DV: x(),
		DPosition: f32s(1, 9), DTime: f32s(1, kernels.TimeBuckets), DDenseBias: f32s(8, 4),
	})
	attention.Schedule.Capacity = kernels.Capacity{Sequences: 1, Queries: rows, Keys: rows, Longest: 4, CacheRows: rows, PageSize: 1}
	attention.Out, attention.Cache = x(), kernels.Cache{K: x(), V: x(), Times: keys()}
	sweep(t, HSTU, attention)
	sweep(t, QuantizeHeads, kernels.QuantizeHeads{X: x(), Heads: heads, Groups: i32s(1, rows), Codes: codes(), Scales: f32s(rows, 2), Live: live})

	loss := kernels.SampledSoftmax{
		Queries: x(), Table: floats(7, cols), Positives: i32s(1, rows), Negatives: i32s(rows, 3),
		Temperature: 1, Live: live, DScores: f32s(rows, 4),
	}
	sweep(t, SampledSoftmaxBackward, kernels.SampledSoftmaxBackward{SampledSoftmax: loss, DTable: f32s(7, cols)})
	loss.Loss, loss.DQueries = f32s(1, 1), x()
	sweep(t, SampledSoftmax, loss)

	search := kernels.Search{Queries: x(), Items: floats(7, cols), ExcludedOffsets: i32s(1, rows+1), Excluded: i32s(1, 2), Live: live}
	search.Bias, search.Masks, search.MaskOf = f32s(1, 7), i32s(2, 1), i32s(1, rows)
	search.TermOffsets, search.TermItems, search.Terms = i32s(1, rows+1), i32s(1, 3), f32s(1, 3)
	sweep(t, TopK, kernels.TopK{Search: search, IDs: i32s(rows, 2), Scores: f32s(rows, 2)})
	sweep(t, Rank, kernels.Rank{Search: search, Targets: i32s(1, rows), Ranks: i32s(1, rows)})
}

func TestOverlapAgreesWithElements(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	shared := &memory{1 << 10}
	for range 20_000 {
		rows, cols := random.IntN(5), random.IntN(5)
		var views [2]kernels.Tensor
		uses, overlap := map[int]bool{}, false
		for i := range views {
			first, stride := random.IntN(24), cols+random.IntN(8)
			views[i] = kernels.Tensor{Buffer: shared, Offset: 2 * first, Type: float, Rows: rows, Cols: cols, Stride: stride}
			for element := range rows * cols {
				at := first + element/cols*stride + element%cols
				overlap, uses[at] = overlap || uses[at], true
			}
		}
		if err := Copy(kernels.Copy{From: views[0], To: views[1]}, float); (err != nil) != overlap {
			t.Fatalf("%#v: overlap is %v, but got %v", views, overlap, err)
		}
	}
}

func TestInPlace(t *testing.T) {
	x, other := floats(4, 8), floats(4, 8)
	if err := errors.Join(
		Add(kernels.Add{A: x, B: x, Out: x}, float),
		SiLUBackward(kernels.SiLUBackward{Pre: other, DOut: x, DPre: x}, float),
		Norm(kernels.Norm{X: x, Out: x}, float),
		NormBackward(kernels.NormBackward{Norm: kernels.Norm{X: other}, DOut: other, Residual: x, DX: x}, float),
		MatMul(kernels.MatMul{A: other, B: floats(8, 8), C: x, Epilogue: kernels.Epilogue{Residual: x}}, float),
	); err != nil {
		t.Error(err)
	}
	kerneltest.Refused(t, Add(kernels.Add{A: x.SliceRows(1, 3), B: other.SliceRows(0, 3), Out: x.SliceRows(0, 3)}, float), "A overlaps Out")
	kerneltest.Refused(t, MatMul(kernels.MatMul{A: x, B: floats(8, 8), C: x}, float), "C overlaps A")
}

func TestSpan(t *testing.T) {
	if err := errors.Join(Span(&memory{8}, 8, 0), Span(&memory{8}, 0, 8)); err != nil {
		t.Error(err)
	}
	kerneltest.Refused(t, Span(nil, 0, 0), "missing")
	kerneltest.Refused(t, Span(&memory{8}, -1, 1), "offset -1")
	kerneltest.Refused(t, Span(&memory{8}, math.MaxInt, math.MaxInt), "buffer of 8 bytes")
}
