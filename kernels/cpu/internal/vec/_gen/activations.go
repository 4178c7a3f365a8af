package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func one() Mem { return floats("one", 1) }

// exp splits x into n·ln 2 + r and takes Taylor's series of r, which leaves a
// relative error under 5e-7. The clamps put n where 2ⁿ becomes 0 and +∞, and pass NaN on.
func exp(x VecVirtual) VecVirtual {
	r := apply(VMAXPS, x, apply(VMOVUPS, floats("expLowest", -88)))
	r = apply(VMINPS, r, apply(VMOVUPS, floats("expHighest", 89)))
	// The sum's last place is 1, so its low bits are n + 127: the exponent of 2ⁿ.
	rounder := floats("expRounder", 3<<22+127)
	power := apply(VMOVUPS, rounder)
	VFMADD231PS(floats("log2E", math.Log2E), r, power)
	VFNMADD231PS(floats("ln2", math.Ln2), apply(VSUBPS, rounder, power), r)
	VPSLLD(U8(23), power, power)

	term := func(factorial int) Mem { return floats(fmt.Sprint("inverseOf", factorial), 1/float32(factorial)) }
	series := apply(VMOVUPS, term(720))
	for _, coefficient := range []Mem{term(120), term(24), term(6), term(2), one(), one()} {
		VFMADD213PS(coefficient, r, series)
	}
	return apply(VMULPS, power, series)
}

func inverseSigmoid(z VecVirtual) VecVirtual {
	return apply(VADDPS, one(), exp(apply(VXORPS, integers("signBit", 1<<31), z)))
}

func siluAndSlope(z VecVirtual) (value, slope VecVirtual) {
	ones := apply(VMOVUPS, one())
	sigmoid := apply(VDIVPS, inverseSigmoid(z), ones)
	value, slope = apply(VMULPS, z, sigmoid), apply(VSUBPS, sigmoid, ones)
	VFMADD213PS(sigmoid, value, slope)
	return value, slope
}

func activations() {
	function("exp", "(dst, x []float32, shift float32)")
	x, shift := base("x"), broadcast("shift")
	fill(func(c cursor) VecVirtual { return exp(apply(VADDPS, c.load(x), shift)) })

	function("silu", "(dst, x []float32, inner, outer float32)")
	x, inner, outer := base("x"), broadcast("inner"), broadcast("outer")
	fill(func(c cursor) VecVirtual {
		z := apply(VMULPS, c.load(x), inner)
		return apply(VDIVPS, inverseSigmoid(z), apply(VMULPS, z, outer))
	})

	function("siluBackward", "(dst, x, grad []float32)")
	x, grad := base("x"), base("grad")
	fill(func(c cursor) VecVirtual {
		_, slope := siluAndSlope(c.load(x))
		return apply(VMULPS, c.load(grad), slope)
	})

	function("siluBoth", "(x, grad []float32, inner, outer float32)")
	x, grad, inner, outer = base("x"), base("grad"), broadcast("inner"), broadcast("outer")
	both := apply(VMULPS, inner, outer)
	eachVector(length("x"), func(c cursor) {
		value, slope := siluAndSlope(apply(VMULPS, c.load(x), inner))
		c.store(apply(VMULPS, slope, apply(VMULPS, c.load(grad), both)), grad)
		c.store(apply(VMULPS, value, outer), x)
	})
	finish()
}
