package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// atLeast has a bit for each lane whose element is at least least.
func (x *x86) atLeast(c cursor, values list, least vector) GPVirtual {
	const greaterOrEqual = 0x1D
	loaded, bits := c.loadOr(values, floats(float32(math.NaN()))).(Op), GP64()
	if x.wide() {
		found := K()
		VCMPPS(U8(greaterOrEqual), least.(Op), loaded, found)
		KMOVW(found, bits.As32())
	} else {
		VMOVMSKPS(x.emit(VCMPPS, U8(greaterOrEqual), least.(Op), loaded), bits.As32())
	}
	return bits
}

func (x *x86) comparisons() {
	function("FindAtLeast", searchSignature)
	values, least := base("x"), x.broadcast("least")
	x.eachVector("x", func(c cursor) {
		none := label("none")
		bits := x.atLeast(c, values, least)
		TESTQ(bits, bits)
		JZ(LabelRef(none))
		BSFQ(bits, bits)
		ADDQ(c.(x86Cursor).index, bits)
		Store(bits, ReturnIndex(0))
		x.finish()
		Label(none)
		NOP() // avo takes one label an instruction
	})
	Store(length("x"), ReturnIndex(0))
	x.finish()

	function("CountAtLeast", searchSignature)
	values, least, count := base("x"), x.broadcast("least"), GP64()
	XORQ(count, count)
	x.eachVector("x", func(c cursor) {
		bits := x.atLeast(c, values, least)
		POPCNTQ(bits, bits)
		ADDQ(bits, count)
	})
	Store(count, ReturnIndex(0))
	x.finish()
}

// sumRows passes over the rows once for each group of columns, whose sums stay in
// registers. The last group is masked.
func (x *x86) sumRows() {
	const groupVectors = 4
	function("SumRows", sumRowsSignature)
	weights, dst, left, table, stride := base("weights"), base("dst"), length("dst"), base("table"), byteCount("stride")
	group := func(masks [groupVectors]Register) {
		var sums [groupVectors]VecVirtual
		for v := range sums {
			sums[v] = x.cleared()
		}
		pickRows(table, stride, func(j, row Register) {
			weight := x.emit(VBROADCASTSS, element(weights, j))
			for v, sum := range sums {
				VFMADD231PS(x.load(Mem{Base: row, Disp: v * x.vectorBytes()}, masks[v]), weight, sum)
			}
		})
		for v, sum := range sums {
			x.store(sum, Mem{Base: dst, Disp: v * x.vectorBytes()}, masks[v])
		}
	}

	var masks [groupVectors]Register
	groupCols := U32(uint32(groupVectors * x.lanes))
	Label("group")
	CMPQ(left, groupCols)
	JLT(LabelRef("rest"))
	group(masks)
	ADDQ(groupCols*floatBytes, dst)
	ADDQ(groupCols*floatBytes, table)
	SUBQ(groupCols, left)
	JMP(LabelRef("group"))

	Label("rest")
	TESTQ(left, left)
	JZ(LabelRef("done"))
	for v := range masks {
		masks[v] = x.firstLanes(left)
		SUBQ(U8(uint8(x.lanes)), left)
	}
	group(masks)
	Label("done")
	x.finish()
}
