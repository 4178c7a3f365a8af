package graph

import (
	"unsafe"

	"github.com/transducer/transducer/kernels"
)

// The fewest unfilled bytes that are worth a second copy to skip. Pinned ones cost only the bus's time.
const skippedGap, skippedPinnedGap = 64 << 10, 256 << 10

// block holds a plan's inputs and then its outputs, on the device and on the host.
type block struct {
	buffer        kernels.Buffer
	host, results []byte         // the inputs, and the outputs
	pinned        kernels.Pinned // that holds host, or nil
	stretches     [][2]int       // kept to be reused
	inputs        []*Value
	outputsStart  int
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
	k.host, k.results = make([]byte, k.outputsStart), make([]byte, size-k.outputsStart) // multiples of alignment, so aligned for any element
	return nil
}

func (k *block) free() {
	if k.buffer.Free(); k.pinned != nil {
		k.pinned.Free()
		k.host, k.pinned = nil, nil
	}
}

// BeginFill is optional, and lets Upload send large inputs without copying them on the host. It is a call of the device.
// A plan that has had it needs it before each filling, and what [Fill] then returns must not be touched after Upload or Free.
func (p *Plan) BeginFill() (err error) {
	const leastPinned, mostPinned = 256 << 10, 16 << 20 // pinning is slow, and takes memory that cannot be paged out
	k, size := &p.block, len(p.block.host)
	if k.pinned != nil {
		_, err = k.pinned.Bytes()
		return err
	}
	if size < leastPinned || size > mostPinned {
		return nil
	}
	pinned, err := p.arena.device.Pin(size)
	if err != nil {
		return err
	}
	memory, err := pinned.Bytes()
	if err != nil {
		pinned.Free()
		return err
	}
	copy(memory, k.host)
	k.host, k.pinned = memory, pinned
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
	memory, offset := p.block.host, output.offset+row*output.stride()*size
	if offset >= p.block.outputsStart {
		memory, offset = p.block.results, offset-p.block.outputsStart
	}
	return unsafe.Slice((*E)(unsafe.Pointer(&memory[offset])), output.Cols)
}

// Upload sends what was filled to the device, in one Write but for large gaps.
func (p *Plan) Upload() error {
	k, gap := &p.block, skippedGap
	if k.pinned != nil {
		gap = skippedPinnedGap
	}
	k.stretches = append(k.stretches[:0], [2]int{})
	for _, input := range k.inputs {
		if last := &k.stretches[len(k.stretches)-1]; input.offset-last[1] < gap {
			last[1] = input.offset + input.filled
		} else {
			k.stretches = append(k.stretches, [2]int{input.offset, input.offset + input.filled})
		}
	}
	if k.pinned != nil {
		return k.pinned.Send(k.buffer, k.stretches)
	}
	for _, s := range k.stretches {
		if err := p.arena.device.Write(k.buffer, s[0], k.host[s[0]:s[1]]); err != nil {
			return err
		}
	}
	return nil
}

// Download waits for the device and fetches every output in one Read.
func (p *Plan) Download() error { return p.DownloadPart(nil, 0, nil) }

// DownloadPart is Download with two options. Given an output, it stops after the first length elements of that.
// Given meanwhile, it calls that before it waits, and does not wait for the work that this gives the device.
func (p *Plan) DownloadPart(output *Value, length int, meanwhile func()) error {
	k := &p.block
	host := k.results
	if output != nil {
		host = host[:output.offset-k.outputsStart+length*output.Type.Size()]
	}
	if meanwhile == nil {
		return p.arena.device.Read(host, k.buffer, k.outputsStart)
	}
	return p.arena.device.ReadDuring(host, k.buffer, k.outputsStart, meanwhile)
}
