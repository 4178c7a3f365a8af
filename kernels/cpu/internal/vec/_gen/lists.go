package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// fill ends a function by setting each vector of dst.
func fill(value func(cursor) VecVirtual) {
	dst := base("dst")
	eachVector(length("dst"), func(c cursor) { c.store(value(c), dst) })
	finish()
}

func arithmetic() {
	binary := func(name string, instruction func(...Op)) {
		function(name, "(dst, x, y []float32)")
		x, y := base("x"), base("y")
		fill(func(c cursor) VecVirtual { return apply(instruction, c.load(x), c.load(y)) })
	}
	binary("add", VADDPS)
	binary("mul", VMULPS)

	function("scale", "(dst, x []float32, a float32)")
	x, a := base("x"), broadcast("a")
	fill(func(c cursor) VecVirtual { return apply(VMULPS, c.load(x), a) })

	function("combine", "(dst, x, y []float32, a, b float32)")
	x, y, a, b := base("x"), base("y"), broadcast("a"), broadcast("b")
	fill(func(c cursor) VecVirtual {
		sum := apply(VMULPS, c.load(x), a)
		VFMADD231PS(c.load(y), b, sum)
		return sum
	})

	function("inverseRoot", "(dst, x []float32, least float32)")
	x, least, ones := base("x"), broadcast("least"), apply(VMOVUPS, one())
	fill(func(c cursor) VecVirtual { return apply(VDIVPS, apply(VMAXPS, apply(VSQRTPS, c.load(x)), least), ones) })

	function("select", "(dst, x []float32, keep []int32, shift float32)")
	x, keep, shift := base("x"), base("keep"), broadcast("shift")
	fill(func(c cursor) VecVirtual {
		kept := c.load(keep)
		return apply(VANDPS, kept, apply(VADDPS, load(c.at(x), kept), shift))
	})
}

// dropout follows keyed.Draw.
func dropout() {
	var stride uint32 = 0x9E3779B9
	function("dropout", "(dst, x []float32, row, threshold uint32, scale float32)")
	x, counter, threshold, scale := base("x"), broadcastInteger("row"), broadcastInteger("threshold"), broadcast("scale")
	VPADDD(table("drawLanes", 0, stride, 2*stride, 3*stride, 4*stride, 5*stride, 6*stride, 7*stride), counter, counter)
	fold := func(v VecVirtual, bits uint8) VecVirtual {
		folded := apply(VPSRLD, U8(bits), v)
		VPXOR(v, folded, folded)
		return folded
	}
	fill(func(c cursor) VecVirtual {
		draw := apply(VPMULLD, integers("drawFirst", 0x7FEB352D), fold(counter, 16))
		draw = fold(apply(VPMULLD, integers("drawSecond", 0x846CA68B), fold(draw, 15)), 16)
		VPADDD(integers("drawStep", lanes*stride), counter, counter)
		kept := apply(VPCMPEQD, draw, apply(VPMAXUD, threshold, draw))
		return apply(VANDPS, kept, apply(VMULPS, c.load(x), scale))
	})
}

func reductions() {
	function("sum", "(x []float32) float32")
	x, sum := base("x"), zero()
	eachVector(length("x"), func(c cursor) { VADDPS(c.load(x), sum, sum) })
	returnFloat(reduce(VADDPS, sum))

	function("dot", "(x, y []float32) float32")
	x, y, sum := base("x"), base("y"), zero()
	eachVector(length("x"), func(c cursor) { VFMADD231PS(c.load(x), c.load(y), sum) })
	returnFloat(reduce(VADDPS, sum))

	function("max", "(x []float32) float32")
	x, largest := base("x"), apply(VMOVUPS, floats("minusInfinity", float32(math.Inf(-1))))
	eachVector(length("x"), func(c cursor) {
		values := c.load(x)
		if c.mask != nil {
			VBLENDVPS(c.mask, values, largest, values)
		}
		VMAXPS(largest, values, largest) // the first operand wins against NaN
	})
	returnFloat(reduce(VMAXPS, largest))
}

func comparisons() {
	const greaterOrEqual = 0x1D
	atLeast := func(c cursor, x Register, least VecVirtual) GPVirtual {
		found, bits := apply(VCMPPS, U8(greaterOrEqual), least, c.load(x)), GP64()
		if c.mask != nil {
			VANDPS(c.mask, found, found)
		}
		VMOVMSKPS(found, bits.As32())
		return bits
	}

	function("findAtLeast", "(x []float32, least float32) int")
	x, least, n := base("x"), broadcast("least"), length("x")
	eachVector(n, func(c cursor) {
		none := label("none")
		bits := atLeast(c, x, least)
		TESTQ(bits, bits)
		JZ(LabelRef(none))
		BSFQ(bits, bits)
		ADDQ(c.index, bits)
		Store(bits, ReturnIndex(0))
		finish()
		Label(none)
		if c.mask != nil {
			NOP() // avo takes one label an instruction
		}
	})
	Store(n, ReturnIndex(0))
	finish()

	function("countAtLeast", "(x []float32, least float32) int")
	x, least, count := base("x"), broadcast("least"), GP64()
	XORQ(count, count)
	eachVector(length("x"), func(c cursor) {
		bits := atLeast(c, x, least)
		POPCNTQ(bits, bits)
		ADDQ(bits, count)
	})
	Store(count, ReturnIndex(0))
	finish()
}

func adamW() {
	function("adamW", "(weights, grads, mean, variance []float32, beta1, beta2, decay, rate, eps float32)")
	weights, grads, means, variances := base("weights"), base("grads"), base("mean"), base("variance")
	beta1, beta2, decay, rate, eps := broadcast("beta1"), broadcast("beta2"), broadcast("decay"), broadcast("rate"), broadcast("eps")
	ones := apply(VMOVUPS, one())
	rest1, rest2 := apply(VSUBPS, beta1, ones), apply(VSUBPS, beta2, ones)
	eachVector(length("weights"), func(c cursor) {
		grad := c.load(grads)
		mean, variance := apply(VMULPS, grad, rest1), apply(VMULPS, grad, apply(VMULPS, grad, rest2))
		VFMADD231PS(c.load(means), beta1, mean)
		VFMADD231PS(c.load(variances), beta2, variance)
		change := apply(VDIVPS, apply(VADDPS, eps, apply(VSQRTPS, variance)), apply(VMULPS, mean, rate))
		VFMSUB231PS(c.load(weights), decay, change)
		c.store(change, weights)
		c.store(mean, means)
		c.store(variance, variances)
		c.store(zero(), grads)
	})
	finish()
}
