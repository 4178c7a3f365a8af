package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// firstLanes is a mask of the lanes below count: a vector, or with AVX-512 a mask register.
func (x *x86) firstLanes(count Register) Register {
	var mask Register = K()
	counts := x.spread(count.(GPVirtual).As32())
	if !x.wide() {
		mask = counts
	}
	VPCMPGTD(x.ramp(0, 1).(Op), counts, mask)
	return mask
}

// load gives zeros in the lanes outside the mask, if there is one, and does not touch their memory.
func (x *x86) load(from Op, mask Register) VecVirtual {
	v := x.newVector()
	switch {
	case mask == nil:
		VMOVUPS(from, v)
	case x.wide():
		VMOVUPS_Z(from, mask, v)
	default:
		VMASKMOVPS(from, mask, v)
	}
	return v
}

func (x *x86) store(v VecVirtual, to Mem, mask Register) {
	switch {
	case mask == nil:
		VMOVUPS(v, to)
	case x.wide():
		VMOVUPS(v, mask, to)
	default:
		VMASKMOVPS(v, mask, to)
	}
}

func element(in list, index Register) Mem {
	return Mem{Base: in.(Register), Index: index, Scale: floatBytes}
}

type x86Cursor struct {
	x     *x86
	index Register
	mask  Register // nil for a whole vector
}

func (c x86Cursor) step() uint32          { return uint32(c.x.lanes) }
func (c x86Cursor) load(from list) vector { return c.x.load(element(from, c.index), c.mask) }

func (c x86Cursor) loadOr(from list, rest vector) vector {
	values := c.load(from).(VecVirtual)
	if c.mask != nil && c.x.wide() {
		VBLENDMPS(values, c.x.inRegister(rest), c.mask, values)
	} else if c.mask != nil {
		VBLENDVPS(c.mask, values, c.x.inRegister(rest), values)
	}
	return values
}

func (c x86Cursor) loadKept(from list, keep vector) vector {
	mask := keep.(Register)
	if c.x.wide() {
		mask = K()
		VPMOVD2M(keep.(Op), mask)
	}
	return c.x.load(element(from, c.index), mask)
}

func (c x86Cursor) store(v vector, to list) { c.x.store(v.(VecVirtual), element(to, c.index), c.mask) }

func (x *x86) eachVector(slice string, body func(cursor)) {
	loop, test, done := label("loop"), label("test"), label("done")
	index, whole := GP64(), length(slice)
	XORQ(index, index)
	ANDQ(I8(int8(-x.lanes)), whole)
	JMP(LabelRef(test))
	Label(loop)
	body(x86Cursor{x, index, nil})
	ADDQ(U8(uint8(x.lanes)), index)
	Label(test)
	CMPQ(index, whole)
	JLT(LabelRef(loop))
	rest := length(slice)
	SUBQ(index, rest)
	JZ(LabelRef(done))
	body(x86Cursor{x, index, x.firstLanes(rest)})
	Label(done)
}

func (x *x86) eachRow(body func(row list, put func(list, vector))) {
	pickRows(base("table"), byteCount("stride"), func(j, row Register) {
		body(row, func(to list, v vector) { VMOVSS(x.reduce(opAdd, v), element(to, j)) })
	})
}

// pickRows emits a loop over the table's rows that the parameter ids picks.
func pickRows(table, stride Register, body func(j, row Register)) {
	loop, test := label("rows"), label("test")
	ids, count, j, row := base("ids"), length("ids"), GP64(), GP64()
	XORQ(j, j)
	JMP(LabelRef(test))
	Label(loop)
	MOVLQSX(element(ids, j), row)
	IMULQ(stride, row)
	ADDQ(table, row)
	body(j, row)
	INCQ(j)
	Label(test)
	CMPQ(j, count)
	JLT(LabelRef(loop))
}
