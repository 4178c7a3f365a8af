package cuda

import (
	"errors"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// ferryParams is FerryParams in src/elementwise/ferry.cu.
type ferryParams struct {
	from, to, arrived driver.Pointer
	bytes, serial     uint32
}

var ferryKernel = newHopperKernel[ferryParams]("ferry", "ferry")

// mostFerried is a vector for each thread of a block.
const mostFerried = 1024 * vectorBytes

// mapped is where the card sees pinned memory.
func mapped(pinned []byte) driver.Pointer { return driver.Pointer(uintptr(unsafe.Pointer(&pinned[0]))) }

// copyOut returns once pinned is filled, and so once the stream has drained.
func (d *device) copyOut(pinned []byte, from driver.Pointer) error {
	if d.ampere || from%vectorBytes != 0 || len(pinned) > mostFerried {
		return errors.Join(d.context.CopyToHost(pinned, from, d.stream), d.wait())
	}
	const warp, patience = 32, time.Millisecond
	o, flag := operation{device: d}, d.staging.memory[stagingBytes:]
	d.staging.serial++
	grid := driver.Grid{Blocks: 1, Threads: warp * number.CeilDiv(len(pinned), warp*vectorBytes)}
	ferryKernel.launch(&o, grid, &ferryParams{from, mapped(pinned), mapped(flag), uint32(len(pinned)), d.staging.serial})
	// The driver hears of the end later than this. It alone hears of a fault.
	for start := time.Now(); o.err == nil && time.Since(start) < patience; {
		if atomic.LoadUint32(&number.View[uint32](flag)[0]) == d.staging.serial {
			d.staging.used = 0
			return nil
		}
	}
	return errors.Join(o.err, d.wait())
}
