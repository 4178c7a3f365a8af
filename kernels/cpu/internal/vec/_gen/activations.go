package main

import "math"

// exp splits x into n·ln 2 + r and takes Taylor's series of r, which leaves a
// relative error under 5e-7. The clamps put n where 2ⁿ becomes 0 and +∞, and pass NaN on.
func exp(x vector) vector {
	r := m.apply(opMin, floats(89), m.apply(opMax, floats(-88), x))
	// The sum's last place is 1, so its low bits are n + 127: the exponent of 2ⁿ.
	rounder := floats(3<<22 + 127)
	power := m.variable(rounder)
	m.addProduct(power, r, floats(math.Log2E))
	m.subProduct(r, sub(power, rounder), floats(math.Ln2))

	series := m.variable(floats(1.0 / 720))
	for _, factorial := range []float32{120, 24, 6, 2, 1, 1} {
		series = m.mulAdd(series, r, floats(1/factorial))
	}
	return mul(series, m.shiftLeft(power, 23))
}

func inverseSigmoid(z vector) vector {
	return add(exp(m.apply(opXor, z, integers(1<<31))), floats(1))
}

func siluAndSlope(z vector) (value, slope vector) {
	sigmoid := div(floats(1), inverseSigmoid(z))
	value = mul(sigmoid, z)
	return value, m.mulAdd(sub(floats(1), sigmoid), value, sigmoid)
}

func activations() {
	function("Exp", "(dst, x []float32, shift float32)")
	x, shift := m.list("x"), m.broadcast("shift")
	fill(func(c cursor) vector { return exp(add(c.load(x), shift)) })

	function("SiLU", "(dst, x []float32, inner, outer float32)")
	x, inner, outer := m.list("x"), m.broadcast("inner"), m.broadcast("outer")
	fill(func(c cursor) vector {
		z := mul(c.load(x), inner)
		return div(mul(z, outer), inverseSigmoid(z))
	})

	function("SiLUBackward", "(dst, x, grad []float32)")
	x, grad := m.list("x"), m.list("grad")
	fill(func(c cursor) vector {
		_, slope := siluAndSlope(c.load(x))
		return mul(slope, c.load(grad))
	})

	function("SiLUBoth", "(x, grad []float32, inner, outer float32)")
	x, grad, inner, outer = m.list("x"), m.list("grad"), m.broadcast("inner"), m.broadcast("outer")
	both := mul(inner, outer)
	m.eachVector("x", func(c cursor) {
		value, slope := siluAndSlope(mul(c.load(x), inner))
		c.store(mul(mul(c.load(grad), both), slope), grad)
		c.store(mul(value, outer), x)
	})
	m.finish()
}
