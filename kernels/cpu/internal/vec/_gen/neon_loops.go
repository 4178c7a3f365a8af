package main

// neonMoves load and store so many lanes. A load zeroes the others.
var neonMoves = map[int]string{1: "FMOVS", 2: "FMOVD", neonLanes: "FMOVQ"}

// neonCursor covers fewer lanes than a vector at the end of a list, since NEON has no masks.
type neonCursor struct {
	n      *neon
	offset string // in bytes
	lanes  int
}

// scratchWord is a register that the linker alone would otherwise use, between functions.
const scratchWord = "R16"

// at returns the cursor's place in a list. Go's assembler cannot index a vector's load.
func (c neonCursor) at(in list) string {
	c.n.emit("ADD %s, %s, %s", c.offset, in, scratchWord)
	return scratchWord
}

func (c neonCursor) step() uint32 { return uint32(c.lanes) }

func (c neonCursor) load(from list) vector {
	return c.n.produce("%s (%s), F%d", neonMoves[c.lanes], c.at(from))
}

func (c neonCursor) loadOr(from list, rest vector) vector {
	if c.lanes == neonLanes {
		return c.load(from)
	}
	v := c.n.variable(rest)
	c.n.emit("VLD1 (%s), V%d.S[0]", c.at(from), v)
	return v
}

func (c neonCursor) loadKept(from list, _ vector) vector { return c.load(from) }

func (c neonCursor) store(v vector, to list) {
	c.n.emit("%s F%d, (%s)", neonMoves[c.lanes], v, c.at(to))
}

// repeat emits a loop that takes step from count for as long as that has as much.
func (n *neon) repeat(count string, step int, body func()) {
	loop, done := label("loop"), label("done")
	n.emit("SUBS $%d, %s", step, count)
	n.jump("BLT", done)
	n.label(loop)
	body()
	n.emit("SUBS $%d, %s", step, count)
	n.jump("BGE", loop)
	n.label(done)
	n.emit("ADD $%d, %s", step, count)
}

// walk emits a loop over the rest of a slice for each number of lanes.
func (n *neon) walk(slice string, body func(neonCursor), lanes ...int) {
	left, offset := n.length(slice), n.newWord()
	n.emit("MOVD ZR, %s", offset)
	for _, count := range lanes {
		n.repeat(left, count, func() {
			body(neonCursor{n, offset, count})
			n.emit("ADD $%d, %s", count*floatBytes, offset)
		})
	}
}

func (n *neon) eachVector(slice string, body func(cursor)) {
	n.walk(slice, func(c neonCursor) { body(c) }, neonLanes, 1)
}

func (n *neon) eachRow(body func(row list, put func(list, vector))) {
	n.rowPicker()(func(j neonCursor, row string) {
		body(row, func(to list, v vector) { j.store(n.reduce(opAdd, v), to) })
	})
}

// rowPicker returns what emits a loop over the rows of table that the parameter ids picks.
func (n *neon) rowPicker() func(body func(j neonCursor, row string)) {
	ids, table, stride, row := n.base("ids"), n.base("table"), n.byteCount("stride"), n.newWord()
	return func(body func(j neonCursor, row string)) {
		n.walk("ids", func(j neonCursor) {
			n.emit("MOVW (%s)(%s), %s", ids, j.offset, row)
			n.emit("MADD %s, %s, %s, %[3]s", stride, table, row)
			body(j, row)
		}, 1)
	}
}
