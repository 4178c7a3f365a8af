package main

import "fmt"

const panelVectors = panelCols / neonLanes

// strip multiplies a few rows of A by every panel of B. At six rows, 24 registers
// hold the sums, four a row of the panel, and one an element of A.
func (n *neon) strip(rows int) {
	function(fmt.Sprintf("strips[%d]", rows), stripSignature)
	t := neonTile{
		neon: n, c: n.word("c"), addend: n.word("addend"), b: n.word("b"), left: n.word("cols"),
		cStride: n.byteCount("cStride"), addendStride: n.byteCount("addendStride"), termStep: n.byteCount("termStep"),
		term: n.newWord(), depth: n.newWord(), at: n.newWord(), column: n.newWord(), rows: []string{n.word("a")},
	}
	rowStep, panelSize := n.byteCount("rowStep"), n.byteCount("panelSize")
	for i := 1; i < rows; i++ {
		t.rows = append(t.rows, n.newWord())
		n.emit("ADD %s, %s, %s", rowStep, t.rows[i-1], t.rows[i])
	}
	n.emit("MOVD ZR, %s", t.column)
	n.repeat(t.left, panelCols, func() {
		t.store(t.accumulate(panelVectors), 0, panelVectors, neonLanes)
		n.emit("ADD %s, %s", panelSize, t.b)
	})
	for vectors := panelVectors; vectors > 0; vectors-- {
		narrower, whole := label("narrower"), (vectors-1)*neonLanes
		n.emit("CMP $%d, %s", whole, t.left)
		n.jump("BLE", narrower)
		n.emit("SUB $%d, %s", whole, t.left)
		t.storePartly(t.accumulate(vectors))
		n.finish()
		n.label(narrower)
	}
	n.finish()
}

// neonTile is the registers of a strip.
type neonTile struct {
	*neon
	rows                            []string // of A
	c, addend, b                    string
	cStride, addendStride, termStep string
	left, column                    string // columns to go, and bytes of C's rows that are done
	term, depth, at                 string // change within a tile
}

// accumulate returns the sums of a tile, by row and vector.
func (t neonTile) accumulate(vectors int) [][]vector {
	sums := make([][]vector, len(t.rows))
	for i := range sums {
		for range vectors {
			sums[i] = append(sums[i], t.zero())
		}
	}
	t.emit("MOVD ZR, %s", t.term)
	t.emit("MOVD %s, %s", t.b, t.at)
	t.emit("MOVD %s, %s", address(t.param("depth")), t.depth)
	t.repeat(t.depth, 1, func() {
		var panelRow []vector
		for v := range vectors {
			panelRow = append(panelRow, t.produce("FMOVQ %d(%s), F%d", v*neonBytes, t.at))
		}
		for i, row := range t.rows {
			value := t.produce("FMOVS (%s)(%s), F%d", row, t.term)
			for v, sum := range sums[i] {
				t.addScaled(sum, panelRow[v], value)
			}
		}
		t.emit("ADD $%d, %s", panelBytes, t.at)
		t.emit("ADD %s, %s", t.termStep, t.term)
	})
	return sums
}

// store adds the addend to the first lanes of some vectors of each row, and writes them to C's next columns.
func (t neonTile) store(sums [][]vector, first, end, lanes int) {
	each := func(matrix, stride string, visit func(sum vector, at string)) {
		t.emit("ADD %s, %s, %s", t.column, matrix, t.at)
		for i, row := range sums {
			if i > 0 {
				t.emit("ADD %s, %s", stride, t.at)
			}
			for v, sum := range row[first:end] {
				visit(sum, fmt.Sprintf("%d(%s)", v*neonBytes, t.at))
			}
		}
	}
	write, move := label("write"), neonMoves[lanes]
	t.jump("CBZ "+t.addend+",", write)
	each(t.addend, t.addendStride, func(sum vector, at string) {
		addend := t.produce("%s %s, F%d", move, at)
		t.set(sum, fadd, sum, addend)
	})
	t.label(write)
	each(t.c, t.cStride, func(sum vector, at string) { t.emit("%s F%d, %s", move, sum, at) })
	t.emit("ADD $%d, %s", (end-first)*lanes*floatBytes, t.column)
}

// storePartly stores a tile whose last vector has only left columns. It turns that a lane at a time.
func (t neonTile) storePartly(sums [][]vector) {
	last := len(sums[0]) - 1
	if last > 0 {
		t.store(sums, 0, last, neonLanes)
	}
	t.repeat(t.left, neonLanes, func() { t.store(sums, last, last+1, neonLanes) })
	t.repeat(t.left, 1, func() {
		t.store(sums, last, last+1, 1)
		for _, row := range sums {
			t.emit("VEXT $%d, V%d.B16, V%[2]d.B16, V%[2]d.B16", floatBytes, row[last])
		}
	})
}
