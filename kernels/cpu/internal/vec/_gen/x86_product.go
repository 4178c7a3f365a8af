package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// strip multiplies a few rows of A by every panel of B, a tile at a time. At six rows,
// a tile's sums take three quarters of the registers: one panel with AVX2, four with AVX-512.
func (x *x86) strip(rows int) {
	function(fmt.Sprintf("strips[%d]", rows), stripSignature)
	t := x86Tile{x86: x, rows: rows, b: word("b"), left: word("cols"), column: GP64(), ahead: AllocLocal(8)}
	XORQ(t.column, t.column)
	MOVQ(U32(stripRows), t.ahead)
	widest, lanes := x.tileVectors(), U8(uint8(x.lanes))

	Label("tile")
	for vectors := widest; vectors > 0; vectors-- {
		narrower, whole := label("narrower"), U8(uint8(vectors-1))*lanes
		if vectors > 1 {
			CMPQ(t.left, whole)
			JLE(LabelRef(narrower))
			SUBQ(whole, t.left)
			t.prefetchC(vectors)
		}
		t.store(t.accumulate(vectors))
		if vectors == widest {
			ADDQ(U32(uint32(widest*x.vectorBytes())), t.column)
			panels := byteCount("panelSize")
			IMUL3Q(U8(uint8(widest*x.lanes/panelCols)), panels, panels)
			ADDQ(panels, t.b)
			SUBQ(lanes, t.left)
			JGT(LabelRef("tile"))
		}
		x.finish()
		if vectors > 1 {
			Label(narrower)
		}
	}
}

func (x *x86) tileVectors() int {
	if x.wide() {
		return 4
	}
	return 2
}

// x86Tile is the place of a tile in its strip.
type x86Tile struct {
	*x86
	rows   int
	b      Register // its first panel
	column Register // in bytes
	left   Register // the columns from its last vector on
	ahead  Mem      // the first of two rows of the next strip that it prefetches
}

// prefetchC asks for the tile of C, which arrives while its sums are made.
func (t x86Tile) prefetchC(vectors int) {
	c, stride := word("c"), byteCount("cStride")
	for range t.rows {
		for end := panelBytes; end <= vectors*t.vectorBytes(); end += panelBytes {
			PREFETCHT0(Mem{Base: c, Index: t.column, Scale: 1, Disp: end - floatBytes})
		}
		ADDQ(stride, c)
	}
}

// multiples returns the addresses of so many places, step apart, from first on.
func multiples(first, step Register, count int) []Mem {
	places := []Mem{{Base: first}}
	for i := 1; i < count; i++ {
		place := Mem{Base: first, Index: step, Scale: uint8(i)}
		if i == 3 || i == 5 {
			place.Index, place.Scale = GP64(), 1
			LEAQ(Mem{Base: step, Index: step, Scale: uint8(i - 1)}, place.Index)
		}
		places = append(places, place)
	}
	return places
}

// accumulate returns the sums of the tile, by row and vector.
func (t x86Tile) accumulate(vectors int) [][]VecVirtual {
	// Four panels outrun the processor's own prefetching from the second-level cache.
	const termsAhead = 8
	sums := make([][]VecVirtual, t.rows)
	for i := range sums {
		for range vectors {
			sums[i] = append(sums[i], t.cleared())
		}
	}
	a, b, depth, rowStep, termStep := word("a"), clone(t.b), word("depth"), byteCount("rowStep"), byteCount("termStep")
	elements, panels := multiples(a, rowStep, t.rows), []Mem{{Base: b}}
	if t.wide() && vectors > 1 {
		panels = multiples(b, byteCount("panelSize"), vectors)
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
				at := panels[v*t.lanes/panelCols].Offset(k*panelBytes + v*t.vectorBytes()%panelBytes)
				panelRow = append(panelRow, t.load(at, nil))
				if len(panels) == t.tileVectors() && unroll > 1 {
					PREFETCHT0(at.Offset(termsAhead * panelBytes))
				}
			}
			for i, element := range elements {
				value := t.emit(VBROADCASTSS, element)
				for v := range vectors {
					VFMADD231PS(panelRow[v], value, sums[i][v])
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
	if t.rows == stripRows && vectors > 1 {
		terms(4, t.nextRows(rowStep)...)
	}
	terms(1)
	return sums
}

// nextRows returns the distances to two rows of the next strip: later ones at each tile, up to its last.
func (t x86Tile) nextRows(rowStep Register) []Register {
	first, last := GP64(), label("last")
	MOVQ(t.ahead, first)
	CMPQ(first, U8(2*stripRows-2))
	JEQ(LabelRef(last))
	ADDQ(U8(2), t.ahead)
	Label(last)
	IMULQ(rowStep, first)
	second := clone(first)
	ADDQ(rowStep, second)
	return []Register{first, second}
}

// store adds the addend and writes C.
func (t x86Tile) store(sums [][]VecVirtual) {
	each := func(matrix Register, strideName string, lastMask Register, visit func(sum VecVirtual, at Mem, mask Register)) {
		stride := byteCount(strideName)
		ADDQ(t.column, matrix)
		for i, row := range sums {
			if i > 0 {
				ADDQ(stride, matrix)
			}
			for v, sum := range row {
				var mask Register
				if v == len(row)-1 {
					mask = lastMask
				}
				visit(sum, Mem{Base: matrix, Disp: v * t.vectorBytes()}, mask)
			}
		}
	}
	emit := func(lastMask Register) {
		write, addend := label("write"), word("addend")
		TESTQ(addend, addend)
		JZ(LabelRef(write))
		each(addend, "addendStride", lastMask, func(sum VecVirtual, at Mem, mask Register) {
			if mask == nil {
				VADDPS(at, sum, sum)
			} else {
				VADDPS(t.load(at, mask), sum, sum)
			}
		})
		Label(write)
		each(word("c"), "cStride", lastMask, t.x86.store)
	}
	if t.wide() { // where a mask costs nothing
		emit(t.firstLanes(t.left))
		return
	}
	partial, stored := label("partial"), label("stored")
	CMPQ(t.left, U8(uint8(t.lanes)))
	JLT(LabelRef(partial))
	emit(nil)
	JMP(LabelRef(stored))
	Label(partial)
	emit(t.firstLanes(t.left))
	Label(stored)
}
