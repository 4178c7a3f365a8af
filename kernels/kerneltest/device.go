package kerneltest

import (
	"bytes"
	"errors"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func deviceCases(l *list) {
	l.add("memory", memoryIsZeroedAndCounted)
	l.add("transfer", transfersKeepEveryByte)
	l.add("outOfMemory", absurdAllocFails)
	l.add("record", programsRunWhenAsked)
	l.add("failedRecord", failedRecordLeavesNoTrace)
	l.add("time", timeRunsOnce)
	l.add("schedule", schedulesAppend)
}

func memoryIsZeroedAndCounted(r *rig) {
	for _, size := range []int{0, 1, 4099, 4099} { // the last may reuse the memory just dirtied
		before := r.device.Allocated()
		buffer, err := r.device.Alloc(size)
		if !r.ok(err) {
			return
		}
		if grown := r.device.Allocated() - before; buffer.Size() != size || grown < size {
			r.failf("Alloc(%d) gave %d bytes, and Allocated grew by %d", size, buffer.Size(), grown)
		}
		if !bytes.Equal(r.read(buffer, 0, size), make([]byte, size)) {
			r.failf("Alloc(%d) gave memory that is not zero", size)
		}
		r.ok(r.device.Write(buffer, 0, bytes.Repeat([]byte{0xFF}, size)))
		buffer.Free()
		buffer.Free()
		if after := r.device.Allocated(); after != before {
			r.failf("Allocated was %d before Alloc(%d), and is %d after Free", before, size, after)
		}
	}
}

func transfersKeepEveryByte(r *rig) {
	want := make([]byte, 20<<20+3)
	buffer, err := r.device.Alloc(len(want))
	if !r.ok(err) {
		return
	}
	defer buffer.Free()
	for _, span := range [][2]int{{1, len(want) - 2}, {0, 1}, {7, 0}, {1001, 5 << 20}, {3 << 20, 5 << 20}, {len(want) - 1, 1}} {
		source := make([]byte, span[1])
		for i := range source {
			source[i] = byte(span[0] + i%251)
		}
		copy(want[span[0]:], source)
		r.ok(r.device.Write(buffer, span[0], source))
		clear(source) // the caller may reuse it at once
	}
	if !bytes.Equal(r.read(buffer, 0, len(want)), want) || !bytes.Equal(r.read(buffer, 999, 5), want[999:1004]) {
		r.failf("Read does not give what Write was given")
	}
}

func absurdAllocFails(r *rig) {
	const petabyte = 1 << 50
	var outOfMemory *kernels.OutOfMemoryError
	if _, err := r.device.Alloc(petabyte); !errors.As(err, &outOfMemory) || outOfMemory.Needed != petabyte {
		r.failf("Alloc of a petabyte: got %v, want an OutOfMemoryError that says so much was needed", err)
	}
	usualShape.add(r, "")
}

// tally counts how often two dependent launches have run: each time they add 2 to a sum.
func tally(r *rig) (launches func() error, expect func(when string, runs int)) {
	x, doubled, sum := r.constant("X", r.float, matrix{Rows: 1, Cols: 1, Data: []float64{1}}), r.output("2X", r.float, 1, 1), r.output("Sum", kernels.F32, 1, 1)
	r.fill(sum, 1, reference.New(1, 1))
	r.upload(false)
	launches = func() error {
		return errors.Join(r.device.Add(kernels.Add{A: x, B: x, Out: doubled}), r.device.ColumnSum(kernels.ColumnSum{X: doubled, Sum: sum}))
	}
	return launches, func(when string, runs int) {
		r.expect(when+", Sum", sum, 1, matrix{Rows: 1, Cols: 1, Data: []float64{float64(2 * runs)}}, 0)
	}
}

func programsRunWhenAsked(r *rig) {
	launches, expect := tally(r)
	program, err := r.device.Record(launches)
	if !r.ok(err) {
		return
	}
	defer program.Free()
	expect("after Record", 0)
	r.ok(errors.Join(program.Run(), launches(), program.Run()))
	expect("after two runs and a launch", 3)
}

func failedRecordLeavesNoTrace(r *rig) {
	launches, expect := tally(r)
	failure := errors.New("the caller gave up")
	if _, err := r.device.Record(func() error { return errors.Join(launches(), failure) }); !errors.Is(err, failure) {
		r.failf("Record returned %v, want the error of its launches", err)
	}
	r.ok(launches())
	expect("after a failed Record and a launch", 1)
}

func timeRunsOnce(r *rig) {
	launches, expect := tally(r)
	if elapsed, err := r.device.Time(launches); r.ok(err) && elapsed < 0 {
		r.failf("Time returned %v", elapsed)
	}
	expect("after Time", 1)
}

func schedulesAppend(r *rig) {
	batch := kernels.Batch{Queries: slots([]int{0, 1, 129, 0, 570}, 0, 0), Mask: kernels.Mask{Causal: true, Targets: []int32{0, 1, 9, 0, 70}}}
	capacity := kernels.Capacity{Sequences: 5, Queries: 700, Keys: 700, Spans: 2, Backward: true}
	alone, err := r.device.AppendSchedule(nil, capacity, batch)
	r.ok(err)
	after, err := r.device.AppendSchedule([]int32{-7}, capacity, batch)
	if r.ok(err) && !slices.Equal(after, append([]int32{-7}, alone...)) {
		r.failf("AppendSchedule gave %v alone and %v after -7", alone, after)
	}
	l := attentionList{list: &list{random: r.random}}
	for i := range 400 {
		l.backward = i%2 == 0
		c := l.anyCase(l.upTo(20), 1<<r.random.IntN(11))
		batch, cacheRows := c.drawBatch(r)
		capacity := c.capacityFor(batch, cacheRows)
		capacity.Backward = l.backward
		schedule, err := r.device.AppendSchedule(nil, capacity, batch)
		if most := r.device.ScheduleLen(capacity); err != nil || len(schedule) > most {
			r.failf("%v, lengths %v, keys %v, %+v: got %d elements and %v, and ScheduleLen is %d", c, c.lengths, c.keys, capacity, len(schedule), err, most)
			return
		}
	}
}
