package main

import "math"

// atLeast is −1 in each lane whose element is at least least, and 0 in the others.
func (n *neon) atLeast(c neonCursor, x list, least vector) vector {
	return n.set(&armVector{}, fcmge, c.loadOr(x, floats(float32(math.NaN()))), least)
}

func (n *neon) comparisons() {
	function("FindAtLeast", searchSignature)
	x, least, low, high := n.base("x"), n.broadcast("least"), n.newWord(), n.newWord()
	n.walk("x", func(c neonCursor) {
		none := label("none")
		found := n.atLeast(c, x, least)
		n.emit("VUZP1 V%d.H8, V%[1]d.H8, V%[1]d.H8", found) // 16 bits a lane
		n.emit("VMOV V%d.D[0], %s", found, low)
		n.jump("CBZ "+low+",", none)
		n.emit("RBIT %s, %[1]s", low)
		n.emit("CLZ %s, %[1]s", low)
		n.emit("LSR $2, %s, %s", c.offset, high)
		n.emit("ADD %s>>4, %s", low, high)
		n.emit("MOVD %s, %s", high, n.returned())
		n.finish()
		n.label(none)
	}, neonLanes, 1)
	n.emit("MOVD %s, %s", n.length("x"), n.returned())
	n.finish()

	function("CountAtLeast", searchSignature)
	x, least, counts, total := n.base("x"), n.broadcast("least"), n.zero(), n.newWord()
	n.walk("x", func(c neonCursor) { n.emit("VSUB V%d.S4, V%d.S4, V%[2]d.S4", n.atLeast(c, x, least), counts) }, neonLanes, 1)
	n.emit("VMOV V%d.D[0], %s", n.produce("VUADDLV V%d.S4, V%d", counts), total)
	n.emit("MOVD %s, %s", total, n.returned())
	n.finish()
}

// sumRows passes over the rows once for each group of columns, whose sums stay in registers.
func (n *neon) sumRows() {
	function("SumRows", sumRowsSignature)
	weights, dst, pickRows := n.base("weights"), n.base("dst"), n.rowPicker()
	n.walk("dst", func(group neonCursor) {
		move := neonMoves[min(group.lanes, neonLanes)]
		sums := make([]vector, max(1, group.lanes/neonLanes))
		for v := range sums {
			sums[v] = n.zero()
		}
		pickRows(func(j neonCursor, row string) {
			weight := j.load(weights)
			from := group.at(row)
			for v, sum := range sums {
				n.addScaled(sum, n.produce("%s %d(%s), F%d", move, v*neonBytes, from), weight)
			}
		})
		to := group.at(dst)
		for v, sum := range sums {
			n.emit("%s F%d, %d(%s)", move, sum, v*neonBytes, to)
		}
	}, 8*neonLanes, 4*neonLanes, neonLanes, 2, 1)
	n.finish()
}
