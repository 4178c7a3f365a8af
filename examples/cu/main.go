//go:build cu

// Cu shows a program on gorgonia.org/cu that lends its memory and its stream to Transducer's
// kernels. Nothing is copied on the card, and the program waits only once, on its own stream.
//
//	go run -tags cu ./examples/cu
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"math"
	"runtime"
	"slices"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda"
)

const rows, cols, bf16Bytes = 2, 8, 2

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// run is the program as it was before: it owns a stream and memory on the card's primary context.
func run() (err error) {
	runtime.LockOSThread() // a context is current on one thread
	card := cu.Device(0)
	context, err := card.RetainPrimaryCtx()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, card.ReleasePrimaryCtx()) }()
	if err := cu.SetCurrentContext(context); err != nil {
		return err
	}
	stream, err := cu.MakeStream(cu.NonBlocking)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stream.Destroy()) }()
	const bytes = rows * cols * bf16Bytes
	memory, err := cu.MemAlloc(bytes)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cu.MemFree(memory)) }()

	// cu.Stream is a struct around the driver's handle, which it does not export.
	device, err := cuda.Open(0, cuda.Options{Stream: *(*uintptr)(unsafe.Pointer(&stream))})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	lent, err := cuda.Borrow(device, uintptr(memory), bytes)
	if err != nil {
		return err
	}
	defer lent.Free()
	x := kernels.Tensor{Buffer: lent, Type: kernels.BF16, Rows: rows, Cols: cols, Stride: cols}

	// The program's copies and the kernel take their turns on the one stream.
	values := toBF16(0, 0, 5, 0, 0, 0, 0, 0, 3, -3, 0, 0, 3, -3, 0, 0)
	if err := cmp.Or(
		cu.MemcpyHtoDAsync(memory, unsafe.Pointer(&values[0]), bytes, stream),
		device.Norm(kernels.Norm{Kind: kernels.UnitNorm, Eps: 1e-6, X: x, Out: x}),
		cu.MemcpyDtoHAsync(unsafe.Pointer(&values[0]), memory, bytes, stream),
		stream.Synchronize(),
	); err != nil {
		return err
	}
	for row := range slices.Chunk(values, cols) {
		fmt.Println(fromBF16(row))
	}
	// [0 0 1 0 0 0 0 0]
	// [0.5 -0.5 0 0 0.5 -0.5 0 0]
	return nil
}

// toBF16 keeps the upper half of each float, which is all of a small integer.
func toBF16(values ...float32) (halves []uint16) {
	for _, value := range values {
		halves = append(halves, uint16(math.Float32bits(value)>>16))
	}
	return halves
}

func fromBF16(halves []uint16) (values []float32) {
	for _, half := range halves {
		values = append(values, math.Float32frombits(uint32(half)<<16))
	}
	return values
}
