package contract

import (
	"bytes"
	"errors"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/elementwise"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func deviceCases(l *rig.List) {
	l.Add("memory", memoryIsZeroedAndCounted)
	l.Add("transfer", transfersKeepEveryByte)
	l.Add("pinned", pinnedMemoryArrivesInOrder)
	l.Add("outOfMemory", absurdAllocFails)
	l.Add("record", programsRunWhenAsked)
	l.Add("failedRecord", failedRecordLeavesNoTrace)
	l.Add("time", timeRunsOnce)
}

func memoryIsZeroedAndCounted(r *rig.Rig) {
	for _, size := range []int{0, 1, 4099, 4099} { // the last may reuse the memory just dirtied
		before := r.Device.Allocated()
		buffer, err := r.Device.Alloc(size)
		if !r.OK(err) {
			return
		}
		if grown := r.Device.Allocated() - before; buffer.Size() != size || grown < size {
			r.Failf("Alloc(%d) gave %d bytes, and Allocated grew by %d", size, buffer.Size(), grown)
		}
		if !bytes.Equal(r.Read(buffer, 0, size), make([]byte, size)) {
			r.Failf("Alloc(%d) gave memory that is not zero", size)
		}
		r.OK(r.Device.Write(buffer, 0, bytes.Repeat([]byte{0xFF}, size)))
		buffer.Free()
		buffer.Free()
		if after := r.Device.Allocated(); after != before {
			r.Failf("Allocated was %d before Alloc(%d), and is %d after Free", before, size, after)
		}
	}
}

func transfersKeepEveryByte(r *rig.Rig) {
	want := make([]byte, 20<<20+3)
	buffer, err := r.Device.Alloc(len(want))
	if !r.OK(err) {
		return
	}
	defer buffer.Free()
	for _, span := range [][2]int{{1, len(want) - 2}, {0, 1}, {7, 0}, {1001, 5 << 20}, {3 << 20, 5 << 20}, {len(want) - 1, 1}} {
		source := make([]byte, span[1])
		for i := range source {
			source[i] = byte(span[0] + i%251)
		}
		copy(want[span[0]:], source)
		r.OK(r.Device.Write(buffer, span[0], source))
		clear(source) // the caller may reuse it at once
	}
	if !bytes.Equal(r.Read(buffer, 0, len(want)), want) || !bytes.Equal(r.Read(buffer, 999, 5), want[999:1004]) {
		r.Failf("Read does not give what Write was given")
	}
	for _, length := range []int{0, 5, 70 << 10, len(want) - 1} {
		got, before, inner := make([]byte, length), bytes.Clone(want[1:][:length]), make([]byte, 2)
		for i := range want {
			want[i]++
		}
		r.OK(r.Device.ReadDuring(got, buffer, 1, func() {
			r.OK(r.Device.Write(buffer, 0, want))
			r.OK(r.Device.ReadDuring(inner, buffer, 0, func() {}))
		}))
		if !bytes.Equal(got, before) || !bytes.Equal(inner, want[:2]) {
			r.Failf("a ReadDuring of %d bytes is out of order with what is called meanwhile", length)
		}
	}
}

// Sends follow each other with no wait between, behind work that keeps the device busy, and each is read before the next.
func pinnedMemoryArrivesInOrder(r *rig.Rig) {
	const sends, cols, busyCols = 6, 1 << 16, 1 << 23
	input, seen, busy := r.F32s(1, cols), r.F32s(sends, cols), r.F32s(1, busyCols)
	var memories [2]kernels.Pinned
	for i := range memories {
		memory, err := r.Device.Pin(4 * cols)
		if !r.OK(err) {
			return
		}
		defer memory.Free()
		memories[i] = memory
	}
	want, now := make([]float32, 0, sends*cols), make([]float32, cols)
	for send := range sends {
		memory, gap := memories[send/2%2], 1+r.Random.IntN(cols/2)
		bytes, err := memory.Bytes()
		if !r.OK(err) {
			return
		}
		values := number.View[float32](bytes)
		for i := range values {
			values[i] = float32(send*cols + i)
		}
		copy(now[:gap], values)
		copy(now[gap+send:], values[gap+send:])
		want = append(want, now...)
		r.OK(memory.Send(input.Buffer, [][2]int{{0, 4 * gap}, {7, 7}, {4 * (gap + send), 4 * cols}}))
		for range 10 {
			r.OK(r.Device.Zero(kernels.Zero{X: busy}))
		}
		r.OK(r.Device.Copy(kernels.Copy{From: input, To: seen.SliceRows(send, 1)}))
	}
	if got, err := kernels.Download[float32](r.Device, seen); r.OK(err) && !slices.Equal(got, want) {
		r.Failf("operations do not see what was last sent before them")
	}
	r.ExpectRefusal("Send of more than is pinned", memories[0].Send(seen.Buffer, [][2]int{{0, 4*cols + 1}}))
}

func absurdAllocFails(r *rig.Rig) {
	const petabyte = 1 << 50
	var outOfMemory *kernels.OutOfMemoryError
	if _, err := r.Device.Alloc(petabyte); !errors.As(err, &outOfMemory) || outOfMemory.Needed != petabyte {
		r.Failf("Alloc of a petabyte: got %v, want an OutOfMemoryError that says so much was needed", err)
	}
	elementwise.RunAdd(r, rig.UsualShape, "")
}

// tally counts how often two dependent launches have run: each time they add 2 to a sum.
func tally(r *rig.Rig) (launches func() error, expect func(when string, runs int)) {
	x, doubled, sum := r.Constant("X", r.Float, reference.Matrix{Rows: 1, Cols: 1, Data: []float64{1}}), r.Output("2X", r.Float, 1, 1), r.Output("Sum", kernels.F32, 1, 1)
	r.Fill(sum, 1, reference.New(1, 1))
	r.Upload(false)
	launches = func() error {
		return errors.Join(r.Device.Add(kernels.Add{A: x, B: x, Out: doubled}), r.Device.ColumnSum(kernels.ColumnSum{X: doubled, Sum: sum}))
	}
	return launches, func(when string, runs int) {
		r.Expect(when+", Sum", sum, 1, reference.Matrix{Rows: 1, Cols: 1, Data: []float64{float64(2 * runs)}}, 0)
	}
}

func programsRunWhenAsked(r *rig.Rig) {
	launches, expect := tally(r)
	program, err := r.Device.Record(launches)
	if !r.OK(err) {
		return
	}
	defer program.Free()
	expect("after Record", 0)
	r.OK(errors.Join(program.Run(), launches(), program.Run()))
	expect("after two runs and a launch", 3)
}

func failedRecordLeavesNoTrace(r *rig.Rig) {
	launches, expect := tally(r)
	failure := errors.New("the caller gave up")
	if _, err := r.Device.Record(func() error { return errors.Join(launches(), failure) }); !errors.Is(err, failure) {
		r.Failf("Record returned %v, want the error of its launches", err)
	}
	r.OK(launches())
	expect("after a failed Record and a launch", 1)
}

func timeRunsOnce(r *rig.Rig) {
	launches, expect := tally(r)
	if elapsed, err := r.Device.Time(launches); r.OK(err) && elapsed < 0 {
		r.Failf("Time returned %v", elapsed)
	}
	expect("after Time", 1)
}
