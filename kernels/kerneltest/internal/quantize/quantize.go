package quantize

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/golden"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

var Blocks = []kernels.Block{kernels.Block1x128, kernels.BlockRow, kernels.Block128x128, kernels.Block256x256}

// quantizeCase has no output where the block is zero.
type quantizeCase struct {
	rows            rig.Extent
	cols            int
	out, transposed kernels.Block
	f32             bool
	bound           float32
}

func (c quantizeCase) String() string {
	return fmt.Sprintf("R%v,C%d%s", c.rows, c.cols, rig.Flags(BlockName(c.out), c.out.Rows > 0,
		"transposed"+BlockName(c.transposed), c.transposed.Rows > 0, "f32", c.f32, "bound", c.bound > 0))
}

func BlockName(block kernels.Block) string {
	if block == kernels.BlockRow {
		return "row"
	}
	return fmt.Sprintf("%dx%d", block.Rows, block.Cols)
}

func quantizeCases(l *rig.List) {
	add := func(c quantizeCase, variants ...rig.Variant) { l.Add(c, c.run, variants...) }
	outputs := [][2]kernels.Block{
		{Blocks[0]}, {Blocks[1]}, {Blocks[2]}, {Blocks[3]}, {1: Blocks[0]}, {1: Blocks[2]},
		{Blocks[0], Blocks[0]}, {Blocks[2], Blocks[2]}, {Blocks[1], Blocks[2]}, {Blocks[3], Blocks[0]},
	}
	for i, pair := range outputs {
		add(quantizeCase{rows: rig.Whole(1), cols: 1, out: pair[0], transposed: pair[1]})
		add(quantizeCase{rows: rig.Partial(150, 300), cols: 270, out: pair[0], transposed: pair[1]}, rig.Padded, rig.Odd, rig.EveryVariant[1+i%2], rig.Replayed)
		add(quantizeCase{rows: rig.Whole(260), cols: 300, out: pair[0], transposed: pair[1], f32: true})
		add(quantizeCase{rows: rig.Whole(130), cols: 140, out: pair[0], transposed: pair[1], bound: 2.5})
	}
	for i, edge := range rig.TileEdges {
		pair := outputs[6+i%4]
		add(quantizeCase{rows: rig.Whole(edge), cols: rig.TileEdges[(i+4)%len(rig.TileEdges)], out: pair[0], transposed: pair[1]})
	}
	for _, rows := range rig.LiveExtents {
		add(quantizeCase{rows: rows, cols: 136, out: Blocks[0], transposed: Blocks[0]})
		add(quantizeCase{rows: rows, cols: 136, out: Blocks[3], transposed: Blocks[2]})
	}
	add(quantizeCase{rows: rig.Whole(9), cols: 7168, out: kernels.BlockRow})
	add(quantizeCase{rows: rig.Whole(20000), cols: 24, out: Blocks[0], transposed: Blocks[0]})
	for range rig.RandomCases {
		pair := outputs[l.Random.IntN(len(outputs))]
		add(quantizeCase{l.AnyExtent(400), l.UpTo(400), pair[0], pair[1], l.Coin(), float32(l.Random.IntN(2))}, l.AnyVariant())
	}
	l.Add("DeepGEMM,x", func(r *rig.Rig) { quantizeGolden(r, "x", kernels.Block1x128) })
	l.Add("DeepGEMM,w", func(r *rig.Rig) { quantizeGolden(r, "w", kernels.Block128x128) })
	for _, block := range Blocks {
		l.Add("rounding,"+BlockName(block), func(r *rig.Rig) { castGolden(r, "round", block) })
		l.Add("overflow,"+BlockName(block), func(r *rig.Rig) { castGolden(r, "overflow", block) })
	}
}

func (c quantizeCase) run(r *rig.Rig) {
	dtype, x := r.Float, Uneven(r, c.rows.Live, c.cols)
	if c.f32 {
		dtype, x = kernels.F32, x.Map(func(value float64) float64 { return reference.F32(value * (1 + r.Random.Float64())) })
	}
	for row := 3; row < x.Rows; row += 50 {
		clear(x.Row(row))
	}
	args := kernels.Quantize{
		X: r.Input("X", dtype, c.rows, x), Bound: c.bound, Live: r.Live(c.rows),
		Out:        QuantizedOutput(r, "Out", c.out, c.rows.Capacity, c.cols),
		Transposed: QuantizedOutput(r, "Transposed", c.transposed, c.cols, c.rows.Capacity),
	}
	r.Launch(func() error { return r.Device.Quantize(args) })
	if args.Out.Present() {
		ExpectQuantized(r, "Out", args.Out, reference.Quantize(x, c.out, c.bound))
	}
	if args.Transposed.Present() {
		x = rig.Resized(x, ZeroedUpTo(c.rows), c.cols).Transposed()
		ExpectQuantized(r, "Transposed", args.Transposed, reference.Quantize(x, c.transposed, c.bound))
	}
}

// ZeroedUpTo is where the zeros end that follow the live columns of a transposed matrix.
func ZeroedUpTo(rows rig.Extent) int { return min(rows.Capacity, (rows.Live+127)/128*128) }

// Uneven draws values whose size varies by row and by block, so that a wrong scale shows.
func Uneven(r *rig.Rig, rows, cols int) reference.Matrix {
	m, sizes := r.Normal(rows, cols, 1), r.IDs(rows/128+cols/128+2, 3, false)
	for row := range rows {
		rowSize := r.Random.IntN(2) + sizes[row/128] - 3
		for col, value := range m.Row(row) {
			m.Row(row)[col] = math.Ldexp(value, rowSize+sizes[len(sizes)-1-col/128])
		}
	}
	return m
}

func QuantizedOutput(r *rig.Rig, name string, block kernels.Block, rows, cols int) kernels.Quantized {
	if block.Rows == 0 {
		return kernels.Quantized{}
	}
	scaleRows, scaleCols := block.Grid(rows, cols)
	return kernels.Quantized{
		Codes:  r.Output(name+".Codes", kernels.E4M3, rows, cols),
		Scales: r.Output(name+".Scales", kernels.F32, scaleRows, scaleCols),
		Block:  block,
	}
}

func ExpectQuantized(r *rig.Rig, name string, got kernels.Quantized, want reference.Quantized) {
	r.Expect(name+".Codes", got.Codes, want.Codes.Rows, want.Codes, 0)
	r.Expect(name+".Scales", got.Scales, want.Scales.Rows, want.Scales, 0)
}

func quantizeGolden(r *rig.Rig, name string, block kernels.Block) {
	tensors, err := golden.FP8()
	if !r.OK(err) {
		return
	}
	x := tensors[name]
	want := reference.Quantized{Codes: tensors[name+"_codes"], Scales: tensors[name+"_scales"]}
	direct := kernels.Quantize{X: r.Constant("X", r.Float, x), Out: QuantizedOutput(r, "Out", block, x.Rows, x.Cols)}
	turned := kernels.Quantize{X: r.Constant("Xᵀ", r.Float, x.Transposed()), Transposed: QuantizedOutput(r, "Transposed", block, x.Rows, x.Cols)}
	r.Launch(func() error { return r.Device.Quantize(direct) })
	ExpectQuantized(r, "Out", direct.Out, want)
	r.Launch(func() error { return r.Device.Quantize(turned) })
	ExpectQuantized(r, "Transposed", turned.Transposed, want)
}

// castGolden reaches the bare conversion: with 448 in every row and as the bound, each scale is 1.
func castGolden(r *rig.Rig, name string, block kernels.Block) {
	tensors, err := golden.FP8()
	if !r.OK(err) {
		return
	}
	values, codes := tensors[name+"_in"].Data, tensors[name+"_codes"].Data
	x, want := reference.New(len(values), 2), reference.New(len(values), 2)
	for row, value := range values {
		copy(x.Row(row), []float64{0, 448})
		copy(want.Row(row), []float64{0, 0x7E})
		if !math.IsNaN(value) { // a block with NaN has no amax
			x.Row(row)[0], want.Row(row)[0] = value, codes[row]
		}
	}
	args := kernels.Quantize{X: r.Constant("X", kernels.F32, x), Out: QuantizedOutput(r, "Out", block, x.Rows, x.Cols), Bound: 448}
	r.Launch(func() error { return r.Device.Quantize(args) })
	r.Expect("Out.Codes", args.Out.Codes, want.Rows, want, 0)
}
