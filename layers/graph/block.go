package graph

import (
	"unsafe"

	"github.com/transducer/transducer/kernels"
)

// skippedGap is the fewest unfilled bytes that are worth a second Write to skip.
const skippedGap = 64 << 10

// block holds a plan's inputs and then its outputs, on the device and on the host.
type block struct {
	buffer       kernels.Buffer
	host         []byte
	inputs       []*Value
	outputsStart int
}

func (k *block) open(device kernels.Device, inputs, outputs []*Value) (err error) {
	size := 0
	lay := func(values []*Value) {
		for _, value := range values {
			value.offset = size
			size += align(value.bytes())
		}
	}
	lay(inputs)
	k.inputs, k.outputsStart = inputs, size
	lay(outputs)
	if k.buffer, err = device.Alloc(size); err != nil {
		return err
	}
	k.host = make([]byte, size) // a multiple of alignment, so aligned for any element
	return nil
}

// Element is a Go type of the inputs and outputs of a plan.
type Element interface{ float32 | int32 | int64 }

// Fill returns the first length elements of an input, for the caller to set
// before Upload. The plan may be running meanwhile. Like an index out of range,
// a length past the input's or an E of another size is a bug, and panics.
func Fill[E Element](p *Plan, input *Value, length int) []E {
	input.filled = length * input.Type.Size()
	return Row[E](p, input, 0)[:length]
}

// FillRow is [Fill] for a whole row. The rows up to the one filled last are uploaded.
func FillRow[E Element](p *Plan, input *Value, row int) []E {
	input.filled = (row*input.stride() + input.Cols) * input.Type.Size()
	return Row[E](p, input, row)
}

// Row returns a row of an output as the last Download left it.
func Row[E Element](p *Plan, output *Value, row int) []E {
	var element E
	size := output.Type.Size()
	if output.home != inBlock || int(unsafe.Sizeof(element)) != size || row >= output.Rows {
		panic("graph: no such row among the plan's inputs and outputs")
	}
	bytes := p.block.host[output.offset+row*output.stride()*size:]
	return unsafe.Slice((*E)(unsafe.Pointer(&bytes[0])), output.Cols)
}

// Upload sends what was filled to the device, in one Write but for large gaps.
func (p *Plan) Upload() error {
	k := &p.block
	start, end := 0, 0
	for _, input := range k.inputs {
		if input.offset-end >= skippedGap {
			if err := p.arena.device.Write(k.buffer, start, k.host[start:end]); err != nil {
				return err
			}
			start = input.offset
		}
		end = input.offset + input.filled
	}
	return p.arena.device.Write(k.buffer, start, k.host[start:end])
}

// Download waits for the device and fetches every output in one Read.
func (p *Plan) Download() error { return p.DownloadPart(nil, 0, nil) }

// DownloadPart is Download with two options. Given an output, it stops after the first length elements of that.
// Given meanwhile, it calls that before it waits, and does not wait for the work that this gives the device.
func (p *Plan) DownloadPart(output *Value, length int, meanwhile func()) error {
	k := &p.block
	host := k.host[k.outputsStart:]
	if output != nil {
		host = k.host[k.outputsStart : output.offset+length*output.Type.Size()]
	}
	if meanwhile == nil {
		return p.arena.device.Read(host, k.buffer, k.outputsStart)
	}
	return p.arena.device.ReadDuring(host, k.buffer, k.outputsStart, meanwhile)
}
