package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// eachRow emits a loop over the table's rows that the parameter ids picks.
func eachRow(table, stride Register, body func(j, row Register)) {
	loop, test := label("rows"), label("test")
	ids, count, j, row := base("ids"), length("ids"), GP64(), GP64()
	XORQ(j, j)
	JMP(LabelRef(test))
	Label(loop)
	MOVLQSX(Mem{Base: ids, Index: j, Scale: 4}, row)
	IMULQ(stride, row)
	ADDQ(table, row)
	body(j, row)
	INCQ(j)
	Label(test)
	CMPQ(j, count)
	JLT(LabelRef(loop))
}

func dotRows() {
	function("dotRows", "(ids []int32, dots, squares, x, table []float32, stride int)")
	dots, squares, x, n := base("dots"), base("squares"), base("x"), length("x")
	eachRow(base("table"), byteCount("stride"), func(j, row Register) {
		dot, square := zero(), zero()
		eachVector(n, func(c cursor) {
			values := c.load(row)
			VFMADD231PS(c.load(x), values, dot)
			VFMADD231PS(values, values, square)
		})
		VMOVSS(reduce(VADDPS, dot), cursor{index: j}.at(dots))
		VMOVSS(reduce(VADDPS, square), cursor{index: j}.at(squares))
	})
	finish()
}

// sumRows passes over the rows once for each group of columns, whose sums stay in
// registers. The last group is masked.
func sumRows() {
	const groupVectors = 4
	function("sumRows", "(ids []int32, weights, dst, table []float32, stride int)")
	weights, dst, left, table, stride := base("weights"), base("dst"), length("dst"), base("table"), byteCount("stride")
	group := func(masks [groupVectors]VecVirtual) {
		var sums [groupVectors]VecVirtual
		for v := range sums {
			sums[v] = zero()
		}
		eachRow(table, stride, func(j, row Register) {
			weight := apply(VBROADCASTSS, cursor{index: j}.at(weights))
			for v, sum := range sums {
				VFMADD231PS(load(Mem{Base: row, Disp: v * vectorBytes}, masks[v]), weight, sum)
			}
		})
		for v, sum := range sums {
			store(sum, Mem{Base: dst, Disp: v * vectorBytes}, masks[v])
		}
	}

	var masks [groupVectors]VecVirtual
	Label("group")
	CMPQ(left, U8(groupVectors*lanes))
	JLT(LabelRef("rest"))
	group(masks)
	ADDQ(U32(groupVectors*vectorBytes), dst)
	ADDQ(U32(groupVectors*vectorBytes), table)
	SUBQ(U8(groupVectors*lanes), left)
	JMP(LabelRef("group"))

	Label("rest")
	TESTQ(left, left)
	JZ(LabelRef("done"))
	for v := range masks {
		masks[v] = firstLanes(left)
		SUBQ(U8(lanes), left)
	}
	group(masks)
	Label("done")
	finish()
}
