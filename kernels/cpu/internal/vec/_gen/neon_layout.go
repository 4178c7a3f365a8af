package main

// packPanels copies rows to panels, and fills a partial last panel with zeros.
func (n *neon) packPanels() {
	function("packPanels", packSignature)
	dst, src, stride, rows := n.word("dst"), n.word("src"), n.byteCount("srcStride"), n.word("depth")
	panelSize, from, to, left, zeros := n.newWord(), n.newWord(), n.newWord(), n.newWord(), n.zero()
	n.emit("MOVD $%d, %s", panelBytes, panelSize)
	n.emit("MUL %s, %s", rows, panelSize)
	n.repeat(rows, 1, func() {
		n.emit("MOVD %s, %s", src, from)
		n.emit("MOVD %s, %s", dst, to)
		n.emit("MOVD %s, %s", address(n.param("cols")), left)
		n.repeat(left, panelCols, func() {
			for v := range panelVectors {
				n.emit("FMOVQ F%d, %d(%s)", n.produce("FMOVQ.P %d(%s), F%d", neonBytes, from), v*neonBytes, to)
			}
			n.emit("ADD %s, %s", panelSize, to)
		})
		n.jump("CBZ "+left+",", "packed")
		for v := range panelVectors {
			n.emit("FMOVQ F%d, %d(%s)", zeros, v*neonBytes, to)
		}
		for _, lanes := range []int{neonLanes, 1} {
			move, bytes := neonMoves[lanes], lanes*floatBytes
			n.repeat(left, lanes, func() {
				n.emit("%s.P F%d, %d(%s)", move, n.produce("%s.P %d(%s), F%d", move, bytes, from), bytes, to)
			})
		}
		n.label("packed")
		n.emit("ADD $%d, %s", panelBytes, dst)
		n.emit("ADD %s, %s", stride, src)
	})
	n.finish()
}

// transposeBand transposes 8 rows of at least 8 columns, four columns at a time. The
// last four overlap those before them.
func (n *neon) transposeBand() {
	const bandRows = 8
	function("transposeBand", transposeSignature)
	dst, src, dstStride, srcStride := n.word("dst"), n.word("src"), n.byteCount("dstStride"), n.byteCount("srcStride")
	last, column, at := n.word("cols"), n.newWord(), n.newWord()
	n.emit("SUB $%d, %s", neonLanes, last)
	n.emit("MOVD ZR, %s", column)
	n.label("columns")
	n.emit("CMP %s, %s", last, column)
	n.emit("CSEL GT, %s, %s, %[2]s", last, column)

	n.emit("ADD %s<<2, %s, %s", column, src, at)
	var rows []vector
	for range bandRows {
		rows = append(rows, n.produce("FMOVQ (%s), F%d", at))
		n.emit("ADD %s, %s", srcStride, at)
	}
	n.emit("MADD %s, %s, %s, %s", dstStride, dst, column, at)
	for _, interleave := range []string{"VZIP1", "VZIP2"} {
		var pairs []vector
		for i := 0; i < bandRows; i += 2 {
			pairs = append(pairs, n.produce(interleave+" V%d.S4, V%d.S4, V%d.S4", rows[i+1], rows[i]))
		}
		for _, join := range []string{"VZIP1", "VZIP2"} {
			for i := 0; i < len(pairs); i += 2 {
				n.emit("FMOVQ F%d, %d(%s)", n.produce(join+" V%d.D2, V%d.D2, V%d.D2", pairs[i+1], pairs[i]), i/2*neonBytes, at)
			}
			n.emit("ADD %s, %s", dstStride, at)
		}
	}

	n.emit("CMP %s, %s", last, column)
	n.emit("ADD $%d, %s", neonLanes, column)
	n.jump("BLT", "columns")
	n.finish()
}

func (n *neon) prefetch() {
	const lineFloats = 16
	function("Prefetch", prefetchSignature)
	line, left := n.base("x"), n.length("x")
	n.label("line")
	n.emit("PRFM (%s), PLDL1KEEP", line)
	n.emit("ADD $%d, %s", lineFloats*floatBytes, line)
	n.emit("SUBS $%d, %s", lineFloats, left)
	n.jump("BGT", "line")
	n.finish()
}
