package cpu

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// A task packs blockDepth × blockCols of B, which stays in the second-level cache,
// and passes up to blockRows rows of A over it, each strip from the first-level cache.
const (
	blockRows  = 128 * vec.StripRows
	blockCols  = 256
	blockDepth = 256

	// leastBlockRows keeps packing a small share of a task.
	leastBlockRows = 16 * vec.StripRows
	// leastSliceDepth keeps the joining of partial sums a small share of a product.
	leastSliceDepth = 2 * blockDepth

	productScratch = blockRows*(blockCols+blockDepth) + 2*blockCols*blockDepth + blockCols
)

// operand is one side of a product, seen as rows of terms: [M, K] or [N, K].
type operand struct {
	values     matrix
	transposed bool      // values is stored as [K, rows]
	quantized  quantized // in place of values
}

// block is a range of a product's rows, columns or terms.
type block struct{ first, count int }

// part is the index-th block of the given size among total.
func part(index, size, total int) block { return block{index * size, min(size, total-index*size)} }

// rowMajor returns a part of the operand, copied to memory unless it is stored so.
func (o *operand) rowMajor(memory []float32, rows, terms block) vec.Matrix {
	copied := vec.Matrix{Data: memory, Stride: number.RoundUp(terms.count, vec.Lanes)}
	switch {
	case o.quantized.codes.present():
		o.quantized.widen(copied, rows, terms)
	case o.transposed:
		vec.Transpose(copied, corner(o.values, terms.first, rows.first), terms.count, rows.count)
	default:
		return corner(o.values, rows.first, terms.first)
	}
	return copied
}

func (o *operand) pack(s scratch, cols, terms block) vec.Panels {
	memory := take[float32](&s, blockCols*blockDepth)
	if o.transposed {
		return vec.Pack(memory, corner(o.values, terms.first, cols.first), terms.count, cols.count)
	}
	values := o.rowMajor(take[float32](&s, blockCols*blockDepth), cols, terms)
	return vec.PackTransposed(memory, values, terms.count, cols.count)
}

// product is A·Bᵀ.
type product struct{ a, b operand }

// multiply sets c to a block of the product plus an optional addend. It calls
// finish, if given, on each few rows once they are summed and while they are in cache.
func (p *product) multiply(s scratch, c, addend vec.Matrix, rows, cols, terms block, finish func(rows block)) {
	if terms.count == 0 {
		for i := range rows.count {
			if addend.Data == nil {
				clear(c.Row(i, cols.count))
			} else {
				copy(c.Row(i, cols.count), addend.Row(i, cols.count))
			}
		}
		if finish != nil {
			finish(block{0, rows.count})
		}
		return
	}
	aMemory := take[float32](&s, rows.count*blockDepth)
	passes := number.CeilDiv(terms.count, blockDepth)
	depth := number.CeilDiv(terms.count, passes) // even, so that no pass is short
	for pass := range passes {
		some := part(pass, depth, terms.count)
		some.first += terms.first
		a, b := p.a.rowMajor(aMemory, rows, some), p.b.pack(s, cols, some)
		for i := 0; i < rows.count; i += vec.StripRows {
			strip := vec.Product{
				Rows: min(vec.StripRows, rows.count-i), Cols: cols.count, Depth: some.count,
				A: a.From(i, 0), B: b, C: c.From(i, 0),
			}
			if addend.Data != nil {
				strip.Addend = addend.From(i, 0)
			}
			vec.Multiply(strip)
			if finish != nil && pass == passes-1 {
				finish(block{i, strip.Rows})
			}
		}
		addend = c
	}
}

type epilogue struct {
	bias          []float32
	silu          bool
	pre, residual matrix
}

func (b *binding) epilogue(e kernels.Epilogue) epilogue {
	return epilogue{b.floats(e.Bias), e.SiLU, b.matrix(e.Pre), b.matrix(e.Residual)}
}

// overwrite sets the first rows of c to the product, through the epilogue.
func (d *device) overwrite(p *product, e *epilogue, c matrix, rows, depth int) {
	if rows == 0 || c.cols == 0 {
		return
	}
	cost := rows * c.cols * (1 + depth/productsPerCost)
	colBlocks := number.CeilDiv(c.cols, blockCols)
	rowBlocks := max(number.CeilDiv(rows, blockRows), min(number.CeilDiv(d.pool.share(cost), colBlocks), number.CeilDiv(rows, leastBlockRows)))
	height := number.RoundUp(number.CeilDiv(rows, rowBlocks), vec.StripRows)
	d.pool.each(number.CeilDiv(rows, height)*colBlocks, cost, func(w *worker, task int) {
		e.run(w.scratch, p, c, part(task/colBlocks, height, rows), part(task%colBlocks, blockCols, c.cols), depth)
	})
}

// run computes one block of c.
func (e *epilogue) run(s scratch, p *product, c matrix, rows, cols block, depth int) {
	out := corner(c, rows.first, cols.first)
	sums := out
	if e.pre.present() {
		sums = corner(e.pre, rows.first, cols.first)
	} else if e.residual.present() { // it may be c, which must then keep its values to the end
		stride := number.RoundUp(cols.count, vec.Lanes)
		sums = vec.Matrix{Data: take[float32](&s, rows.count*stride), Stride: stride}
	}
	var bias vec.Matrix
	if e.bias != nil {
		bias.Data = e.bias[cols.first:]
	}
	activated := take[float32](&s, cols.count)
	p.multiply(s, sums, bias, rows, cols, block{0, depth}, func(done block) {
		for i := done.first; i < done.first+done.count; i++ {
			row := sums.Row(i, cols.count)
			if e.residual.present() {
				if e.silu {
					vec.SiLU(activated, row, 1, 1)
					row = activated
				}
				vec.Add(out.Row(i, cols.count), row, e.residual.row(rows.first + i)[cols.first:])
			} else if e.silu {
				vec.SiLU(out.Row(i, cols.count), row, 1, 1)
			}
		}
	})
}

// accumulate adds the product to c. A weight gradient is small and its sum long,
// so the terms are split too.
func (d *device) accumulate(p *product, c matrix, depth int) error {
	if !c.present() || depth == 0 {
		return nil
	}
	rowBlocks, colBlocks := number.CeilDiv(c.rows, blockCols), number.CeilDiv(c.cols, blockCols)
	height, blocks := number.RoundUp(number.CeilDiv(c.rows, rowBlocks), vec.StripRows), rowBlocks*colBlocks
	sliceDepth := max(leastSliceDepth, number.RoundUp(number.CeilDiv(depth, max(1, maxPartials/blocks)), blockDepth))
	slices := number.CeilDiv(depth, sliceDepth)

	// The first slice adds straight to c.
	size := c.rows * c.cols
	partials, err := reserve(d, &d.work.floats, (slices-1)*size)
	if err != nil {
		return err
	}
	blocks = number.CeilDiv(c.rows, height) * colBlocks
	d.pool.each(slices*blocks, size*(1+depth/productsPerCost), func(w *worker, task int) {
		slice := task / blocks
		rows, cols := part(task%blocks/colBlocks, height, c.rows), part(task%colBlocks, blockCols, c.cols)
		sums := corner(c, rows.first, cols.first)
		addend := sums
		if slice > 0 {
			sums = vec.Matrix{Data: partials[(slice-1)*size:], Stride: c.cols}.From(rows.first, cols.first)
			addend = vec.Matrix{}
		}
		p.multiply(w.scratch, sums, addend, rows, cols, part(slice, sliceDepth, depth), nil)
	})
	d.addPartials(c, partials)
	return nil
}

// addPartials adds to sum, in order, each of the dense matrices of its shape in partials.
func (d *device) addPartials(sum matrix, partials []float32) {
	d.pool.spans(sum.rows, len(partials)/sum.rows, func(_ *worker, first, end int) {
		for at := 0; at < len(partials); at += sum.rows * sum.cols {
			for i := first; i < end; i++ {
				vec.Add(sum.row(i), sum.row(i), partials[at+i*sum.cols:])
			}
		}
	})
}

// launchProduct launches c = epilogue(p) over the live rows, or c += p over the live terms.
func (b *binding) launchProduct(p *product, c matrix, depth int, accumulate bool, e epilogue, live liveCount) error {
	d := b.device
	return b.launch(func() error {
		if accumulate {
			return d.accumulate(p, c, live.of(depth))
		}
		d.overwrite(p, &e, c, live.of(c.rows), depth)
		return nil
	})
}

func (d *device) MatMul(args kernels.MatMul) error {
	b := d.bind("MatMul", check.MatMul(args, kernels.F32))
	p := &product{
		a: operand{values: b.matrix(args.A), transposed: args.Layout == kernels.TN},
		b: operand{values: b.matrix(args.B), transposed: args.Layout != kernels.NT},
	}
	depth := args.A.Cols
	if p.a.transposed {
		depth = args.A.Rows
	}
	return b.launchProduct(p, b.matrix(args.C), depth, p.a.transposed, b.epilogue(args.Epilogue), b.live(args.Live))
}

// MatMulFP8 widens each block of the operands as it is packed.
func (d *device) MatMulFP8(args kernels.MatMulFP8) error {
	b := d.bind("MatMulFP8", check.MatMulFP8(args, kernels.F32))
	p := &product{a: operand{quantized: b.quantized(args.A)}, b: operand{quantized: b.quantized(args.B)}}
	return b.launchProduct(p, b.matrix(args.C), args.A.Codes.Cols, args.Accumulate, b.epilogue(args.Epilogue), b.live(args.Live))
}
