package weights

import (
	"errors"
	"fmt"

	"github.com/transducer/transducer/internal/number"
)

// ScaleSuffix turns an FP8 matrix's name into that of its scales, as in DeepSeek's
// checkpoints: X.weight and X.weight_scale_inv. Despite the name, a value is its code
// times its block's scale.
const ScaleSuffix = "_scale_inv"

const scaleBlock = 128

// scaleGrid divides a matrix into the square blocks that share a scale. Blocks at the
// edges are partial.
type scaleGrid struct{ rows, cols, down, across int }

func newScaleGrid(shape []int) (scaleGrid, error) {
	if len(shape) != 2 {
		return scaleGrid{}, fmt.Errorf("FP8 needs a matrix, and the shape is %v", shape)
	}
	return scaleGrid{shape[0], shape[1], number.CeilDiv(shape[0], scaleBlock), number.CeilDiv(shape[1], scaleBlock)}, nil
}

func (g scaleGrid) shape() []int { return []int{g.down, g.across} }

// eachRow visits the rows of a block as ranges of the matrix's elements.
func (g scaleGrid) eachRow(block int, visit func(start, end int)) {
	top, left := block/g.across*scaleBlock, block%g.across*scaleBlock
	for row := top; row < min(top+scaleBlock, g.rows); row++ {
		visit(row*g.cols+left, row*g.cols+min(left+scaleBlock, g.cols))
	}
}

func (g scaleGrid) quantize(values []float32) (codes []number.E4M3, scales []float32) {
	codes, scales = make([]number.E4M3, len(values)), make([]float32, g.down*g.across)
	forEach(len(scales), func(block int) {
		var amax float32
		g.eachRow(block, func(start, end int) {
			for _, value := range values[start:end] {
				amax = max(amax, value, -value)
			}
		})
		scales[block] = number.E4M3Scale(amax)
		inverse := 1 / scales[block]
		g.eachRow(block, func(start, end int) {
			for i := start; i < end; i++ {
				codes[i] = number.ToE4M3(values[i] * inverse)
			}
		})
	})
	return codes, scales
}

// applyScales multiplies the widened codes of the named matrix by their scales.
func (f *File) applyScales(name string, values []float32) error {
	grid, err := newScaleGrid(f.Tensors[name].Shape)
	if err != nil {
		return err
	}
	if f.Tensors[name+ScaleSuffix].DType == E4M3 {
		return errors.New("its scales are FP8 themselves")
	}
	scales, err := f.Float32(name+ScaleSuffix, grid.shape()...)
	if err != nil {
		return fmt.Errorf("FP8 needs a scale for each block of %d×%[1]d: %w", scaleBlock, err)
	}
	forEach(len(scales), func(block int) {
		grid.eachRow(block, func(start, end int) {
			for i := start; i < end; i++ {
				values[i] *= scales[block]
			}
		})
	})
	return nil
}
