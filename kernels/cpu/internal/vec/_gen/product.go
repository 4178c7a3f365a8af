package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	stripRows  = 6
	panelCols  = 2 * lanes
	panelBytes = panelCols * floatBytes
)

// strip multiplies a few rows of A by every panel of B. At six rows, twelve
// registers hold the sums, two a row of the panel, and one an element of A.
func strip(rows int) {
	function(fmt.Sprint("strip", rows),
		"(c, addend, a, b *float32, cStride, addendStride, rowStep, termStep, panelSize, cols, depth int)")
	b, left, column := word("b"), word("cols"), GP64()
	XORQ(column, column)
	ahead := GP64() // the first of two rows of the next strip that this panel prefetches
	MOVQ(U32(stripRows), ahead)

	Label("panel")
	CMPQ(left, U8(lanes))
	JLE(LabelRef("narrow"))
	prefetchTile(rows, column)
	sums := accumulate(rows, 2, b, ahead)
	CMPQ(ahead, U8(2*stripRows-2))
	JEQ(LabelRef("store"))
	ADDQ(U8(2), ahead)
	Label("store")
	SUBQ(U8(lanes), left)
	storeTile(sums, column, left)
	ADDQ(U8(panelBytes), column)
	ADDQ(byteCount("panelSize"), b)
	SUBQ(U8(lanes), left)
	JGT(LabelRef("panel"))
	finish()

	Label("narrow")
	storeTile(accumulate(rows, 1, b, ahead), column, left)
	finish()
}

// prefetchTile asks for a tile of C, which arrives while its sums are made.
func prefetchTile(rows int, column Register) {
	c, stride := word("c"), byteCount("cStride")
	for range rows {
		PREFETCHT0(Mem{Base: c, Index: column, Scale: 1, Disp: panelBytes - floatBytes})
		ADDQ(stride, c)
	}
}

// accumulate returns the sums of one tile, by row and vector.
func accumulate(rows, vectors int, panel, ahead Register) [][]VecVirtual {
	sums := make([][]VecVirtual, rows)
	for i := range sums {
		for range vectors {
			sums[i] = append(sums[i], zero())
		}
	}
	a, b, depth := word("a"), clone(panel), word("depth")
	rowStep, termStep, threeRows, fiveRows := byteCount("rowStep"), byteCount("termStep"), GP64(), GP64()
	LEAQ(Mem{Base: rowStep, Index: rowStep, Scale: 2}, threeRows)
	LEAQ(Mem{Base: rowStep, Index: rowStep, Scale: 4}, fiveRows)
	elements := [stripRows]Mem{
		{Base: a},
		{Base: a, Index: rowStep, Scale: 1},
		{Base: a, Index: rowStep, Scale: 2},
		{Base: a, Index: threeRows, Scale: 1},
		{Base: a, Index: rowStep, Scale: 4},
		{Base: a, Index: fiveRows, Scale: 1},
	}
	terms := func(unroll int, prefetched ...Register) {
		loop, test := label("terms"), label("test")
		JMP(LabelRef(test))
		Label(loop)
		for _, row := range prefetched {
			PREFETCHT1(Mem{Base: a, Index: row, Scale: 1})
		}
		for k := range unroll {
			var panelRow []VecVirtual
			for v := range vectors {
				panelRow = append(panelRow, load(Mem{Base: b, Disp: k*panelBytes + v*vectorBytes}, nil))
			}
			for i := range rows {
				element := apply(VBROADCASTSS, elements[i])
				for v := range vectors {
					VFMADD231PS(panelRow[v], element, sums[i][v])
				}
			}
			ADDQ(termStep, a)
		}
		ADDQ(U32(uint32(unroll*panelBytes)), b)
		SUBQ(U8(uint8(unroll)), depth)
		Label(test)
		CMPQ(depth, U8(uint8(unroll)))
		JGE(LabelRef(loop))
	}
	if rows == stripRows && vectors == 2 {
		first := clone(ahead)
		IMULQ(rowStep, first)
		second := clone(first)
		ADDQ(rowStep, second)
		terms(4, first, second)
	}
	terms(1)
	return sums
}

// storeTile adds the addend and writes C. Of the last vector of each row, only
// the lanes below lastLanes count.
func storeTile(sums [][]VecVirtual, column, lastLanes Register) {
	each := func(matrix Register, strideName string, lastMask VecVirtual, visit func(sum VecVirtual, at Mem, mask VecVirtual)) {
		stride := byteCount(strideName)
		ADDQ(column, matrix)
		for i, row := range sums {
			if i > 0 {
				ADDQ(stride, matrix)
			}
			for v, sum := range row {
				var mask VecVirtual
				if v == len(row)-1 {
					mask = lastMask
				}
				visit(sum, Mem{Base: matrix, Disp: v * vectorBytes}, mask)
			}
		}
	}
	emit := func(lastMask VecVirtual) {
		write, addend := label("write"), word("addend")
		TESTQ(addend, addend)
		JZ(LabelRef(write))
		each(addend, "addendStride", lastMask, func(sum VecVirtual, at Mem, mask VecVirtual) {
			if mask == nil {
				VADDPS(at, sum, sum)
			} else {
				VADDPS(load(at, mask), sum, sum)
			}
		})
		Label(write)
		each(word("c"), "cStride", lastMask, store)
	}
	partial, stored := label("partial"), label("stored")
	CMPQ(lastLanes, U8(lanes))
	JLT(LabelRef(partial))
	emit(nil)
	JMP(LabelRef(stored))
	Label(partial)
	emit(firstLanes(lastLanes))
	Label(stored)
}

// packPanels copies rows to panels, and fills a partial last panel with zeros.
func packPanels() {
	function("packPanels", "(dst, src *float32, srcStride, depth, cols int)")
	dst, src, stride, rows, whole := word("dst"), word("src"), byteCount("srcStride"), word("depth"), word("cols")
	panelSize, rest := clone(rows), clone(whole)
	IMUL3Q(U8(panelBytes), panelSize, panelSize)
	DECQ(whole)
	ANDQ(I8(-panelCols), whole) // the last panel is masked even when it is full
	SUBQ(whole, rest)
	masks := []VecVirtual{firstLanes(rest)}
	SUBQ(U8(lanes), rest)
	masks = append(masks, firstLanes(rest))

	Label("row")
	out, column := clone(dst), GP64()
	XORQ(column, column)
	move := func(masks []VecVirtual) {
		for v, mask := range masks {
			from := Mem{Base: src, Index: column, Scale: floatBytes, Disp: v * vectorBytes}
			VMOVUPS(load(from, mask), Mem{Base: out, Disp: v * vectorBytes})
		}
	}
	JMP(LabelRef("test"))
	Label("panel")
	move([]VecVirtual{nil, nil})
	ADDQ(panelSize, out)
	ADDQ(U8(panelCols), column)
	Label("test")
	CMPQ(column, whole)
	JLT(LabelRef("panel"))
	move(masks)
	ADDQ(U8(panelBytes), dst)
	ADDQ(stride, src)
	DECQ(rows)
	JNZ(LabelRef("row"))
	finish()
}

func prefetch() {
	const lineFloats = 16
	function("prefetch", "(x []float32)")
	x, left := base("x"), length("x")
	Label("line")
	PREFETCHT0(Mem{Base: x})
	ADDQ(U8(lineFloats*floatBytes), x)
	SUBQ(U8(lineFloats), left)
	JGT(LabelRef("line"))
	RET()
}

// transposeBand transposes 8 rows of at least 8 columns, a square at a time. The
// last square overlaps the one before it.
func transposeBand() {
	function("transposeBand", "(dst, src *float32, dstStride, srcStride, cols int)")
	dstStride, srcStride, last, column := byteCount("dstStride"), byteCount("srcStride"), word("cols"), GP64()
	SUBQ(U8(lanes), last)
	XORQ(column, column)
	Label("square")
	CMPQ(column, last)
	CMOVQGT(last, column)

	// Loading rows i and i + 4 into the halves of a vector leaves only shuffles within halves.
	upper, lower := word("src"), GP64()
	LEAQ(Mem{Base: upper, Index: column, Scale: floatBytes}, upper)
	LEAQ(Mem{Base: upper, Index: srcStride, Scale: 4}, lower)
	var quarters [2][4]VecVirtual
	for i := range 4 {
		for half := range quarters {
			v := YMM()
			VMOVUPS(Mem{Base: upper, Disp: half * vectorBytes / 2}, v.AsX())
			VINSERTF128(U8(1), Mem{Base: lower, Disp: half * vectorBytes / 2}, v, v)
			quarters[half][i] = v
		}
		ADDQ(srcStride, upper)
		ADDQ(srcStride, lower)
	}
	out := clone(column)
	IMULQ(dstStride, out)
	ADDQ(word("dst"), out)
	for _, rows := range quarters {
		for _, interleave := range []func(...Op){VUNPCKLPS, VUNPCKHPS} {
			first, second := apply(interleave, rows[1], rows[0]), apply(interleave, rows[3], rows[2])
			for _, join := range []func(...Op){VUNPCKLPD, VUNPCKHPD} {
				VMOVUPS(apply(join, second, first), Mem{Base: out})
				ADDQ(dstStride, out)
			}
		}
	}

	CMPQ(column, last)
	LEAQ(Mem{Base: column, Disp: lanes}, column)
	JLT(LabelRef("square"))
	finish()
}
