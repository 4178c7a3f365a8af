// Command _gen writes the AVX2 routines of package vec. It is a module of its
// own, so that the library does not depend on avo.
package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	lanes       = 8
	floatBytes  = 4
	vectorBytes = lanes * floatBytes
)

func main() {
	ConstraintExpr("!noasm")
	arithmetic()
	dropout()
	reductions()
	comparisons()
	activations()
	adamW()
	dotRows()
	sumRows()
	for rows := 1; rows <= stripRows; rows++ {
		strip(rows)
	}
	packPanels()
	transposeBand()
	prefetch()
	Generate()
}

func function(name, signature string) {
	TEXT(name+"AVX2", NOSPLIT, "func"+signature)
	Pragma("noescape")
}

func finish() {
	VZEROUPPER()
	RET()
}

func base(slice string) Register   { return Load(Param(slice).Base(), GP64()) }
func length(slice string) Register { return Load(Param(slice).Len(), GP64()) }
func word(name string) Register    { return Load(Param(name), GP64()) }

// byteCount loads a parameter that counts floats.
func byteCount(name string) Register {
	count := word(name)
	SHLQ(U8(2), count)
	return count
}

func clone(r Register) Register {
	copied := GP64()
	MOVQ(r, copied)
	return copied
}

// broadcast fills a vector with a float32 parameter.
func broadcast(name string) VecVirtual {
	param, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	v := YMM()
	VBROADCASTSS(param.Addr, v)
	return v
}

// broadcastInteger fills a vector with a uint32 parameter.
func broadcastInteger(name string) VecVirtual {
	v := YMM()
	VMOVD(Load(Param(name), GP32()), v.AsX())
	VPBROADCASTD(v.AsX(), v)
	return v
}

func zero() VecVirtual {
	v := YMM()
	VXORPS(v, v, v)
	return v
}

// apply emits an instruction whose last operand is a new vector, and returns that.
func apply(instruction func(...Op), sources ...Op) VecVirtual {
	v := YMM()
	instruction(append(sources, v)...)
	return v
}

var tables = map[string]Mem{}

// table places 32-bit values in read-only memory, once for each name.
func table(name string, values ...uint32) Mem {
	if _, ok := tables[name]; !ok {
		tables[name] = GLOBL(name, RODATA|NOPTR)
		for i := 0; i < len(values); i += 2 {
			DATA(i*floatBytes, U64(uint64(values[i+1])<<32|uint64(values[i])))
		}
	}
	return tables[name]
}

func integers(name string, v uint32) Mem { return table(name, v, v, v, v, v, v, v, v) }
func floats(name string, v float32) Mem  { return integers(name, math.Float32bits(v)) }

// firstLanes is a mask of the lanes below count.
func firstLanes(count Register) VecVirtual {
	mask := YMM()
	VMOVD(count.(GPVirtual).As32(), mask.AsX())
	VPBROADCASTD(mask.AsX(), mask)
	VPCMPGTD(table("laneNumbers", 0, 1, 2, 3, 4, 5, 6, 7), mask, mask)
	return mask
}

var labels int

func label(name string) string {
	labels++
	return fmt.Sprintf("%s%d", name, labels)
}

// cursor is one vector's place in lists that are walked together.
type cursor struct {
	index Register
	mask  VecVirtual // nil for a whole vector
}

func (c cursor) at(list Register) Mem { return Mem{Base: list, Index: c.index, Scale: floatBytes} }

func (c cursor) load(list Register) VecVirtual { return load(c.at(list), c.mask) }

func (c cursor) store(v VecVirtual, list Register) { store(v, c.at(list), c.mask) }

// load gives zeros in the lanes outside the mask, and does not touch their memory.
func load(from Mem, mask VecVirtual) VecVirtual {
	if mask == nil {
		return apply(VMOVUPS, from)
	}
	v := YMM()
	VMASKMOVPS(from, mask, v)
	return v
}

func store(v VecVirtual, to Mem, mask VecVirtual) {
	if mask == nil {
		VMOVUPS(v, to)
	} else {
		VMASKMOVPS(v, mask, to)
	}
}

// eachVector emits body twice: in a loop over the whole vectors of n floats, and
// under a mask for the rest.
func eachVector(n Register, body func(cursor)) {
	loop, test, done := label("loop"), label("test"), label("done")
	index, whole := GP64(), clone(n)
	XORQ(index, index)
	ANDQ(I8(-lanes), whole)
	JMP(LabelRef(test))
	Label(loop)
	body(cursor{index: index})
	ADDQ(U8(lanes), index)
	Label(test)
	CMPQ(index, whole)
	JLT(LabelRef(loop))
	rest := clone(n)
	SUBQ(index, rest)
	JZ(LabelRef(done))
	body(cursor{index, firstLanes(rest)})
	Label(done)
}

// reduce folds the lanes of v into its first.
func reduce(instruction func(...Op), v VecVirtual) Register {
	low, other := v.AsX(), XMM()
	VEXTRACTF128(U8(1), v, other)
	instruction(other, low, low)
	VMOVHLPS(low, low, other)
	instruction(other, low, low)
	VMOVSHDUP(low, other)
	instruction(other, low, low)
	return low
}

func returnFloat(value Register) {
	VZEROUPPER()
	Store(value, ReturnIndex(0))
	RET()
}
