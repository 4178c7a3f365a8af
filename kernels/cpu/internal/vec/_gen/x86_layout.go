package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// packPanels copies rows to panels, and fills a partial last panel with zeros.
func (x *x86) packPanels() {
	function("packPanels", packSignature)
	dst, src, stride, rows, whole := word("dst"), word("src"), byteCount("srcStride"), word("depth"), word("cols")
	panelSize, rest := clone(rows), clone(whole)
	IMUL3Q(U8(panelBytes), panelSize, panelSize)
	DECQ(whole)
	ANDQ(I8(-panelCols), whole) // the last panel is masked even when it is full
	SUBQ(whole, rest)
	masks := []Register{x.firstLanes(rest)}
	SUBQ(U8(uint8(x.lanes)), rest)
	masks = append(masks, x.firstLanes(rest))

	Label("row")
	out, column := clone(dst), GP64()
	XORQ(column, column)
	move := func(masks []Register) {
		for v, mask := range masks {
			from := Mem{Base: src, Index: column, Scale: floatBytes, Disp: v * x.vectorBytes()}
			VMOVUPS(x.load(from, mask), Mem{Base: out, Disp: v * x.vectorBytes()})
		}
	}
	JMP(LabelRef("test"))
	Label("panel")
	move([]Register{nil, nil})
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
	x.finish()
}

func (x *x86) prefetch() {
	const lineFloats = 16
	function("Prefetch", prefetchSignature)
	line, left := base("x"), length("x")
	Label("line")
	PREFETCHT0(Mem{Base: line})
	ADDQ(U8(lineFloats*floatBytes), line)
	SUBQ(U8(lineFloats), left)
	JGT(LabelRef("line"))
	RET()
}

// transposeBand transposes 8 rows of at least 8 columns, a square at a time. The
// last square overlaps the one before it.
func (x *x86) transposeBand() {
	function("transposeBand", transposeSignature)
	dstStride, srcStride, last, column := byteCount("dstStride"), byteCount("srcStride"), word("cols"), GP64()
	SUBQ(U8(uint8(x.lanes)), last)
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
			VMOVUPS(Mem{Base: upper, Disp: half * x.vectorBytes() / 2}, v.AsX())
			VINSERTF128(U8(1), Mem{Base: lower, Disp: half * x.vectorBytes() / 2}, v, v)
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
			first, second := x.emit(interleave, rows[1], rows[0]), x.emit(interleave, rows[3], rows[2])
			for _, join := range []func(...Op){VUNPCKLPD, VUNPCKHPD} {
				VMOVUPS(x.emit(join, second, first), Mem{Base: out})
				ADDQ(dstStride, out)
			}
		}
	}

	CMPQ(column, last)
	LEAQ(Mem{Base: column, Disp: x.lanes}, column)
	JLT(LabelRef("square"))
	x.finish()
}
