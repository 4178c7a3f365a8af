package kerneltest

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/golden"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

var blocks = []kernels.Block{kernels.Block1x128, kernels.BlockRow, kernels.Block128x128, kernels.Block256x256}

// quantizeCase has no output where the block is zero.
type quantizeCase struct {
	rows            extent
	cols            int
	out, transposed kernels.Block
	f32             bool
	bound           float32
}

func (c quantizeCase) String() string {
	return fmt.Sprintf("R%v,C%d%s", c.rows, c.cols, flags(blockName(c.out), c.out.Rows > 0,
		"transposed"+blockName(c.transposed), c.transposed.Rows > 0, "f32", c.f32, "bound", c.bound > 0))
}

func blockName(block kernels.Block) string {
	if block == kernels.BlockRow {
		return "row"
	}
	return fmt.Sprintf("%dx%d", block.Rows, block.Cols)
}

func quantizeCases(l *list) {
	add := func(c quantizeCase, variants ...variant) { l.add(c, c.run, variants...) }
	outputs := [][2]kernels.Block{
		{blocks[0]}, {blocks[1]}, {blocks[2]}, {blocks[3]}, {1: blocks[0]}, {1: blocks[2]},
		{blocks[0], blocks[0]}, {blocks[2], blocks[2]}, {blocks[1], blocks[2]}, {blocks[3], blocks[0]},
	}
	for i, pair := range outputs {
		add(quantizeCase{rows: whole(1), cols: 1, out: pair[0], transposed: pair[1]})
		add(quantizeCase{rows: partial(150, 300), cols: 270, out: pair[0], transposed: pair[1]}, padded, odd, everyVariant[1+i%2], replayed)
		add(quantizeCase{rows: whole(260), cols: 300, out: pair[0], transposed: pair[1], f32: true})
		add(quantizeCase{rows: whole(130), cols: 140, out: pair[0], transposed: pair[1], bound: 2.5})
	}
	for i, edge := range tileEdges {
		pair := outputs[6+i%4]
		add(quantizeCase{rows: whole(edge), cols: tileEdges[(i+4)%len(tileEdges)], out: pair[0], transposed: pair[1]})
	}
	for _, rows := range liveExtents {
		add(quantizeCase{rows: rows, cols: 136, out: blocks[0], transposed: blocks[0]})
		add(quantizeCase{rows: rows, cols: 136, out: blocks[3], transposed: blocks[2]})
	}
	add(quantizeCase{rows: whole(9), cols: 7168, out: kernels.BlockRow})
	add(quantizeCase{rows: whole(20000), cols: 24, out: blocks[0], transposed: blocks[0]})
	for range randomCases {
		pair := outputs[l.random.IntN(len(outputs))]
		add(quantizeCase{l.anyExtent(400), l.upTo(400), pair[0], pair[1], l.coin(), float32(l.random.IntN(2))}, l.anyVariant())
	}
	l.add("DeepGEMM,x", func(r *rig) { quantizeGolden(r, "x", kernels.Block1x128) })
	l.add("DeepGEMM,w", func(r *rig) { quantizeGolden(r, "w", kernels.Block128x128) })
	for _, block := range blocks {
		l.add("rounding,"+blockName(block), func(r *rig) { castGolden(r, "round", block) })
		l.add("overflow,"+blockName(block), func(r *rig) { castGolden(r, "overflow", block) })
	}
}

func (c quantizeCase) run(r *rig) {
	dtype, x := r.float, r.uneven(c.rows.live, c.cols)
	if c.f32 {
		dtype, x = kernels.F32, x.Map(func(value float64) float64 { return reference.F32(value * (1 + r.random.Float64())) })
	}
	for row := 3; row < x.Rows; row += 50 {
		clear(x.Row(row))
	}
	args := kernels.Quantize{
		X: r.input("X", dtype, c.rows, x), Bound: c.bound, Live: r.live(c.rows),
		Out:        r.quantizedOutput("Out", c.out, c.rows.capacity, c.cols),
		Transposed: r.quantizedOutput("Transposed", c.transposed, c.cols, c.rows.capacity),
	}
	r.launch(func() error { return r.device.Quantize(args) })
	if args.Out.Present() {
		r.expectQuantized("Out", args.Out, reference.Quantize(x, c.out, c.bound))
	}
	if args.Transposed.Present() {
		x = resized(x, zeroedUpTo(c.rows), c.cols).Transposed()
		r.expectQuantized("Transposed", args.Transposed, reference.Quantize(x, c.transposed, c.bound))
	}
}

// zeroedUpTo is where the zeros end that follow the live columns of a transposed matrix.
func zeroedUpTo(rows extent) int { return min(rows.capacity, (rows.live+127)/128*128) }

// uneven draws values whose size varies by row and by block, so that a wrong scale shows.
func (r *rig) uneven(rows, cols int) matrix {
	m, sizes := r.normal(rows, cols, 1), r.ids(rows/128+cols/128+2, 3, false)
	for row := range rows {
		rowSize := r.random.IntN(2) + sizes[row/128] - 3
		for col, value := range m.Row(row) {
			m.Row(row)[col] = math.Ldexp(value, rowSize+sizes[len(sizes)-1-col/128])
		}
	}
	return m
}

func (r *rig) quantizedOutput(name string, block kernels.Block, rows, cols int) kernels.Quantized {
	if block.Rows == 0 {
		return kernels.Quantized{}
	}
	scaleRows, scaleCols := block.Grid(rows, cols)
	return kernels.Quantized{
		Codes:  r.output(name+".Codes", kernels.E4M3, rows, cols),
		Scales: r.output(name+".Scales", kernels.F32, scaleRows, scaleCols),
		Block:  block,
	}
}

func (r *rig) expectQuantized(name string, got kernels.Quantized, want reference.Quantized) {
	r.expect(name+".Codes", got.Codes, want.Codes.Rows, want.Codes, 0)
	r.expect(name+".Scales", got.Scales, want.Scales.Rows, want.Scales, 0)
}

func quantizeGolden(r *rig, name string, block kernels.Block) {
	tensors, err := golden.FP8()
	if !r.ok(err) {
		return
	}
	x := tensors[name]
	want := reference.Quantized{Codes: tensors[name+"_codes"], Scales: tensors[name+"_scales"]}
	direct := kernels.Quantize{X: r.constant("X", r.float, x), Out: r.quantizedOutput("Out", block, x.Rows, x.Cols)}
	turned := kernels.Quantize{X: r.constant("Xᵀ", r.float, x.Transposed()), Transposed: r.quantizedOutput("Transposed", block, x.Rows, x.Cols)}
	r.launch(func() error { return r.device.Quantize(direct) })
	r.expectQuantized("Out", direct.Out, want)
	r.launch(func() error { return r.device.Quantize(turned) })
	r.expectQuantized("Transposed", turned.Transposed, want)
}

// castGolden reaches the bare conversion: with 448 in every row and as the bound, each scale is 1.
func castGolden(r *rig, name string, block kernels.Block) {
	tensors, err := golden.FP8()
	if !r.ok(err) {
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
	args := kernels.Quantize{X: r.constant("X", kernels.F32, x), Out: r.quantizedOutput("Out", block, x.Rows, x.Cols), Bound: 448}
	r.launch(func() error { return r.device.Quantize(args) })
	r.expect("Out.Codes", args.Out.Codes, want.Rows, want, 0)
}
