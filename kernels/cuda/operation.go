package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// vectorBytes is the width of a vector access, and the alignment that the copy engine needs.
const vectorBytes = 16

// operation is one call of the Device in progress. It keeps its first failure, and
// launches nothing after it, so that a launcher reads straight through.
type operation struct {
	*device
	err         error
	scratchUsed int
	zerosUsed   int
	outgrown    []*buffer
	writeBacks  []func()
	needs       *kernels.Needs // of its schedule, if any
}

// run calls launches, unless invalid says that the arguments were refused.
func (d *device) run(invalid error, launches func(o *operation)) error {
	if invalid != nil {
		return invalid
	}
	return d.do(func() error {
		o := &operation{device: d}
		launches(o)
		for _, writeBack := range o.writeBacks {
			writeBack()
		}
		if o.err != nil && o.zerosUsed > 0 { // they may not be zero again
			o.retireBlank()
		}
		for _, b := range o.outgrown {
			b.release()
		}
		return o.err
	})
}

func (o *operation) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// address is where t starts, or 0 if it is absent.
func (o *operation) address(t kernels.Tensor) driver.Pointer {
	if !t.Present() || o.err != nil {
		return 0
	}
	address, err := o.locate(t.Buffer, t.Offset)
	o.fail(err)
	return address
}

// matrix is Matrix in src/common/common.cuh.
type matrix struct {
	data   driver.Pointer
	stride int64
}

func (o *operation) matrix(t kernels.Tensor) matrix { return matrix{o.address(t), int64(t.Stride)} }

// extent is Extent in src/common/common.cuh.
type extent struct {
	live       driver.Pointer
	rows, cols int32
}

func (o *operation) extent(t, live kernels.Tensor) extent {
	return extent{o.address(live), int32(t.Rows), int32(t.Cols)}
}

// constant is the address of one of the device's tables.
func (o *operation) constant(c *constant) driver.Pointer { return o.constants[c].address }

// scratch returns an aligned tensor of any content that lasts for this operation.
func (o *operation) scratch(dtype kernels.DType, rows, cols int) kernels.Tensor {
	t := kernels.Tensor{Offset: o.scratchUsed, Type: dtype, Rows: rows, Cols: cols, Stride: number.RoundUp(cols, vectorBytes/dtype.Size())}
	o.scratchUsed += number.RoundUp(rows*t.Stride*dtype.Size(), allocationUnit)
	if o.err == nil && (o.workspace == nil || o.workspace.size < o.scratchUsed) {
		o.growWorkspace()
	}
	if o.err != nil {
		return t
	}
	if o.recording != nil {
		o.recording.hold(o.workspace)
	}
	t.Buffer = o.workspace
	return t
}

// growWorkspace replaces the workspace with one in which this operation will fit
// whole next time. The old one lasts as long as the tensors already cut from it, so
// there is room to spare: a small tensor after a large one would otherwise double it.
func (o *operation) growWorkspace() {
	const spareShare = 32
	grown, err := o.allocate(o.scratchUsed + o.scratchUsed/spareShare)
	if err != nil {
		o.fail(err)
		return
	}
	if o.workspace != nil {
		o.outgrown = append(o.outgrown, o.workspace)
	}
	o.workspace = grown
}

// aligned reports whether every row of t starts on a vector.
func aligned(t kernels.Tensor) bool {
	return !t.Present() || t.Offset%vectorBytes == 0 && (t.Rows <= 1 || t.Stride*t.Type.Size()%vectorBytes == 0)
}

// input returns t or, if it is not aligned, an aligned copy.
func (o *operation) input(t kernels.Tensor) kernels.Tensor {
	if aligned(t) {
		return t
	}
	packed := o.scratch(t.Type, t.Rows, t.Cols)
	o.repack(t, packed)
	return packed
}

// output returns t or, if it is not aligned, a stand-in that is copied to it at the end.
func (o *operation) output(t kernels.Tensor) kernels.Tensor {
	if aligned(t) {
		return t
	}
	packed := o.scratch(t.Type, t.Rows, t.Cols)
	o.writeBacks = append(o.writeBacks, func() { o.repack(packed, t) })
	return packed
}

// update is output for a tensor that is read as well.
func (o *operation) update(t kernels.Tensor) kernels.Tensor {
	packed := o.output(t)
	if !aligned(t) {
		o.repack(t, packed)
	}
	return packed
}

// tensorMap describes boxes of an aligned, non-empty matrix. swizzle is in bytes, or 0.
func (o *operation) tensorMap(t kernels.Tensor, boxRows, boxCols, swizzle int) driver.TensorMap {
	return o.encode(driver.Tiling{
		Address: o.address(t), ElementSize: t.Type.Size(), Rank: 2, Swizzle: swizzle,
		Sizes:   [4]uint64{uint64(t.Cols), uint64(t.Rows)},
		Strides: [3]uint64{rowPitch(t)},
		Box:     [4]uint32{uint32(boxCols), uint32(boxRows)},
	})
}

// rowPitch is an aligned tensor's stride in bytes. That of a single row is rounded up.
func rowPitch(t kernels.Tensor) uint64 {
	return uint64(number.RoundUp(t.Stride*t.Type.Size(), vectorBytes))
}

func (o *operation) encode(tiling driver.Tiling) driver.TensorMap {
	if o.err != nil {
		return driver.TensorMap{}
	}
	encoded, err := o.context.Encode(tiling)
	o.fail(err)
	return encoded
}
