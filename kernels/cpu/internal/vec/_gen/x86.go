package main

import (
	"flag"
	"fmt"
	"log"
	"strings"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// x86 is AVX2 with FMA, or AVX-512 F and DQ. Constants are read from memory at each use.
type x86 struct {
	lanes     int
	constants map[string]Mem
}

func newX86(lanes int) *x86 { return &x86{lanes, map[string]Mem{}} }

func (x *x86) wide() bool       { return x.lanes == 16 }
func (x *x86) vectorBytes() int { return x.lanes * floatBytes }

func (x *x86) ownRoutines() {
	x.comparisons()
	x.sumRows()
	for rows := 1; rows <= stripRows; rows++ {
		x.strip(rows)
	}
	if !x.wide() { // these only move memory, and serve both
		x.packPanels()
		x.transposeBand()
		x.prefetch()
	}
}

func (x *x86) begin(name, signature string) { TEXT(name, NOSPLIT, "func"+signature) }

func (x *x86) finish() {
	VZEROUPPER()
	RET()
}

func (x *x86) result(fold operation, v vector) {
	value := x.reduce(fold, v)
	VZEROUPPER() // first, since the store is an SSE instruction
	Store(value, ReturnIndex(0))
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

func (x *x86) newVector() VecVirtual {
	if x.wide() {
		return ZMM()
	}
	return YMM()
}

// emit writes an instruction whose last operand is a new vector, and returns that.
func (x *x86) emit(instruction func(...Op), sources ...Op) VecVirtual {
	v := x.newVector()
	instruction(append(sources, v)...)
	return v
}

func (x *x86) inRegister(v vector) VecVirtual {
	if register, ok := v.(VecVirtual); ok {
		return register
	}
	return x.emit(VMOVUPS, v.(Op))
}

func (x *x86) list(name string) list { return base(name) }

func (x *x86) broadcast(name string) vector {
	param, err := Param(name).Resolve()
	if err != nil {
		log.Fatal(err)
	}
	if strings.HasPrefix(param.Type.Name(), "float") {
		return x.emit(VBROADCASTSS, param.Addr)
	}
	return x.spread(Load(Param(name), GP32()))
}

// spread fills a vector with a 32-bit register.
func (x *x86) spread(r Register) VecVirtual {
	v := x.newVector()
	VMOVD(r, v.AsX())
	VPBROADCASTD(v.AsX(), v)
	return v
}

func (x *x86) ramp(first, step uint32) vector {
	if x.wide() && step == 0 { // the linker would let a whole vector straddle two cache lines
		return x.emit(VBROADCASTSS, x.constant(first, 0, 2))
	}
	return x.constant(first, step, x.lanes)
}

// constant places an even number of 32-bit values in read-only memory, once.
func (x *x86) constant(first, step uint32, count int) Mem {
	name := fmt.Sprintf("all%08X", first)
	if step != 0 {
		name = fmt.Sprintf("from%Xby%X", first, step)
	}
	if _, ok := x.constants[name]; !ok {
		x.constants[name] = GLOBL(name, RODATA|NOPTR)
		for i := 0; i < count; i += 2 {
			lane := first + uint32(i)*step
			DATA(i*floatBytes, U64(uint64(lane+step)<<32|uint64(lane)))
		}
	}
	return x.constants[name]
}

func (x *x86) zero() vector { return x.cleared() }

func (x *x86) cleared() VecVirtual {
	v := x.newVector()
	VXORPS(v, v, v)
	return v
}

func (x *x86) variable(v vector) vector { return x.emit(VMOVUPS, v.(Op)) }

// The maximum and minimum give their second operand if either is NaN.
var x86Operations = map[operation]func(...Op){
	opAdd: VADDPS, opSub: VSUBPS, opMul: VMULPS, opDiv: VDIVPS, opMax: VMAXPS, opMin: VMINPS, opMaxNumber: VMAXPS,
	opAnd: VANDPS, opXor: VXORPS, opAddIntegers: VPADDD, opMulIntegers: VPMULLD,
}

func (x *x86) apply(op operation, a, b vector) vector {
	return x.emit(x86Operations[op], b.(Op), x.inRegister(a))
}

func (x *x86) update(v vector, op operation, a vector) {
	x86Operations[op](v.(Op), x.inRegister(a), v.(Op))
}

func (x *x86) addProduct(sum, a, b vector) { VFMADD231PS(b.(Op), x.inRegister(a), sum.(Op)) }
func (x *x86) subProduct(sum, a, b vector) { VFNMADD231PS(b.(Op), x.inRegister(a), sum.(Op)) }

func (x *x86) mulAdd(a, b, c vector) vector {
	VFMADD213PS(c.(Op), x.inRegister(b), a.(Op))
	return a
}

func (x *x86) sqrt(v vector) vector                   { return x.emit(VSQRTPS, v.(Op)) }
func (x *x86) shiftLeft(v vector, bits uint8) vector  { return x.emit(VPSLLD, U8(bits), v.(Op)) }
func (x *x86) shiftRight(v vector, bits uint8) vector { return x.emit(VPSRLD, U8(bits), v.(Op)) }

func (x *x86) whereAtLeast(v, least, value vector) vector {
	if !x.wide() {
		return x.emit(VANDPS, value.(Op), x.emit(VPCMPEQD, v.(Op), x.emit(VPMAXUD, least.(Op), v.(Op))))
	}
	const notLess = 5
	mask := K()
	VPCMPUD(U8(notLess), least.(Op), v.(Op), mask)
	return x.load(value.(Op), mask)
}

// reduce folds the lanes of v into its first.
func (x *x86) reduce(fold operation, v vector) Register {
	instruction, all, other := x86Operations[fold], v.(VecVirtual), x.newVector()
	if x.wide() {
		VEXTRACTF64X4(U8(1), all, other.AsY())
		instruction(other.AsY(), all.AsY(), all.AsY())
	}
	low, high := all.AsX(), other.AsX()
	VEXTRACTF128(U8(1), all.AsY(), high)
	instruction(high, low, low)
	VMOVHLPS(low, low, high)
	instruction(high, low, low)
	VMOVSHDUP(low, high)
	instruction(high, low, low)
	return low
}

func (x *x86) writeAssembly(path string) {
	if err := flag.Set("out", path); err != nil { // avo's own flag
		log.Fatal(err)
	}
	ConstraintExpr("!noasm")
	Generate()
}
