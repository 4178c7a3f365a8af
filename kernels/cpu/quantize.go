package cpu

import (
	"math"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

const (
	// quantizeCost is that of one value, which is rounded in scalar code.
	quantizeCost = 16
	// bandRows is the height of the bands that tasks convert. A transposed source
	// is then read a whole cache line at a time.
	bandRows = 16
)

type quantized struct {
	codes  view[byte]
	scales matrix
	block  kernels.Block // Cols is never 0
}

func (b *binding) quantized(q kernels.Quantized) quantized {
	if q.Block.Cols == 0 {
		q.Block.Cols = max(q.Codes.Cols, 1)
	}
	return quantized{viewOf[byte](b, q.Codes), b.matrix(q.Scales), q.Block}
}

// widen writes the values of some rows and columns to dst.
func (q *quantized) widen(dst vec.Matrix, rows, cols block) {
	for i := range rows.count {
		codes, scales := q.codes.row(rows.first+i), q.scales.row((rows.first+i)/q.block.Rows)
		out := dst.Row(i, cols.count)
		for col := cols.first; len(out) > 0; {
			count, scale := min(len(out), q.block.Cols-col%q.block.Cols), scales[col/q.block.Cols]
			for j, code := range codes[col:][:count] {
				out[j] = number.E4M3(code).Float32() * scale
			}
			col, out = col+count, out[count:]
		}
	}
}

// source is the live part of what is quantised, in the orientation of the codes.
type source struct {
	data             []float32
	rows, cols       int
	rowStep, colStep int
	bound            float32
}

// convert quantises the block that starts at an element of x. Its codes past the
// live columns become zero.
func (q *quantized) convert(x *source, row, col int) {
	rowEnd, colEnd := min(row+q.block.Rows, x.rows), min(col+q.block.Cols, x.cols)
	var amax float32
	for i := row; i < rowEnd; i++ {
		for j := col; j < colEnd; j++ {
			if magnitude := float32(math.Abs(float64(x.data[i*x.rowStep+j*x.colStep]))); magnitude > amax {
				amax = magnitude
			}
		}
	}
	if x.bound > 0 {
		amax = min(amax, x.bound)
	}
	scale := number.E4M3Scale(amax)
	q.scales.row(row / q.block.Rows)[col/q.block.Cols] = scale
	inverse := 1 / scale
	for i := row; i < rowEnd; i++ {
		codes := q.codes.row(i)
		for j := col; j < colEnd; j++ {
			codes[j] = byte(number.ToE4M3(float32(x.data[i*x.rowStep+j*x.colStep] * inverse)))
		}
		clear(codes[colEnd:min(col+q.block.Cols, len(codes))])
	}
}

// convertRow quantises one row, where blocks have one row.
func (q *quantized) convertRow(row int, values []float32) {
	x := source{data: values, rows: row + 1, cols: len(values), colStep: 1}
	for col := range q.scales.cols {
		q.convert(&x, row, col*q.block.Cols)
	}
}

func (d *device) quantize(q *quantized, x source) {
	if !q.scales.present() {
		return
	}
	// A row of no columns still has a scale.
	colBlocks := max(number.CeilDiv(x.cols, q.block.Cols), 1)
	height := max(q.block.Rows, bandRows)
	d.pool.spans(number.CeilDiv(x.rows, height)*colBlocks, height*q.block.Cols*quantizeCost, func(_ *worker, first, end int) {
		for task := first; task < end; task++ {
			rows := part(task/colBlocks, height, x.rows)
			for i := 0; i < rows.count; i += q.block.Rows {
				q.convert(&x, rows.first+i, task%colBlocks*q.block.Cols)
			}
		}
	})
}

func (d *device) Quantize(args kernels.Quantize) error {
	b := d.bind("Quantize", check.Quantize(args, kernels.F32))
	x, out, transposed, live := b.matrix(args.X), b.quantized(args.Out), b.quantized(args.Transposed), b.live(args.Live)
	bound := args.Bound
	return b.launch(func() error {
		rows := live.of(x.rows)
		d.quantize(&out, source{x.data, rows, x.cols, x.stride, 1, bound})
		d.quantize(&transposed, source{x.data, x.cols, rows, 1, x.stride, bound})
		return nil
	})
}
