package main

import "math"

// fill ends a function by setting each vector of dst.
func fill(value func(cursor) vector) {
	dst := m.list("dst")
	m.eachVector("dst", func(c cursor) { c.store(value(c), dst) })
	m.finish()
}

func arithmetic() {
	binary := func(name string, op operation) {
		function(name, "(dst, x, y []float32)")
		x, y := m.list("x"), m.list("y")
		fill(func(c cursor) vector { return m.apply(op, c.load(x), c.load(y)) })
	}
	binary("Add", opAdd)
	binary("Mul", opMul)

	function("Scale", "(dst, x []float32, a float32)")
	x, a := m.list("x"), m.broadcast("a")
	fill(func(c cursor) vector { return mul(c.load(x), a) })

	function("Combine", "(dst, x, y []float32, a, b float32)")
	x, y, a, b := m.list("x"), m.list("y"), m.broadcast("a"), m.broadcast("b")
	fill(func(c cursor) vector {
		sum := mul(c.load(x), a)
		m.addProduct(sum, c.load(y), b)
		return sum
	})

	function("InverseRoot", "(dst, x []float32, least float32)")
	x, least := m.list("x"), m.broadcast("least")
	fill(func(c cursor) vector { return div(floats(1), m.apply(opMax, least, m.sqrt(c.load(x)))) })

	function("Select", "(dst, x []float32, keep []int32, shift float32)")
	x, keep, shift := m.list("x"), m.list("keep"), m.broadcast("shift")
	fill(func(c cursor) vector {
		kept := c.load(keep)
		return m.apply(opAnd, kept, add(c.loadKept(x, kept), shift))
	})
}

// dropout follows keyed.Draw.
func dropout() {
	const stride = 0x9E3779B9
	function("Dropout", "(dst, x []float32, row, threshold uint32, scale float32)")
	x, threshold, scale := m.list("x"), m.broadcast("threshold"), m.broadcast("scale")
	counter := m.apply(opAddIntegers, m.broadcast("row"), m.ramp(0, stride))
	fold := func(v vector, bits uint8) vector { return m.apply(opXor, v, m.shiftRight(v, bits)) }
	fill(func(c cursor) vector {
		draw := m.apply(opMulIntegers, fold(counter, 16), integers(0x7FEB352D))
		draw = fold(m.apply(opMulIntegers, fold(draw, 15), integers(0x846CA68B)), 16)
		m.update(counter, opAddIntegers, integers(c.step()*stride))
		return m.whereAtLeast(draw, threshold, mul(c.load(x), scale))
	})
}

func reductions() {
	function("Sum", "(x []float32) float32")
	x, sum := m.list("x"), m.zero()
	m.eachVector("x", func(c cursor) { m.update(sum, opAdd, c.load(x)) })
	m.result(opAdd, sum)

	function("Dot", "(x, y []float32) float32")
	x, y, sum := m.list("x"), m.list("y"), m.zero()
	m.eachVector("x", func(c cursor) { m.addProduct(sum, c.load(x), c.load(y)) })
	m.result(opAdd, sum)

	function("Max", "(x []float32) float32")
	x, largest := m.list("x"), m.variable(floats(float32(math.Inf(-1))))
	m.eachVector("x", func(c cursor) { m.update(largest, opMaxNumber, c.loadOr(x, largest)) })
	m.result(opMax, largest)
}

func adamW() {
	function("AdamW", "(weights, grads, mean, variance []float32, beta1, beta2, decay, rate, eps float32)")
	weights, grads, means, variances := m.list("weights"), m.list("grads"), m.list("mean"), m.list("variance")
	beta1, beta2 := m.broadcast("beta1"), m.broadcast("beta2")
	decay, rate, eps := m.broadcast("decay"), m.broadcast("rate"), m.broadcast("eps")
	rest1, rest2, zeros := sub(floats(1), beta1), sub(floats(1), beta2), m.zero()
	m.eachVector("weights", func(c cursor) {
		grad := c.load(grads)
		mean, variance := mul(grad, rest1), mul(mul(grad, rest2), grad)
		m.addProduct(mean, c.load(means), beta1)
		m.addProduct(variance, c.load(variances), beta2)
		weight := sub(zeros, div(mul(mean, rate), add(m.sqrt(variance), eps)))
		m.addProduct(weight, c.load(weights), decay)
		c.store(weight, weights)
		c.store(mean, means)
		c.store(variance, variances)
		c.store(zeros, grads)
	})
	m.finish()
}

func dotRows() {
	function("DotRows", "(ids []int32, dots, squares, x, table []float32, stride int)")
	dots, squares, x := m.list("dots"), m.list("squares"), m.list("x")
	m.eachRow(func(row list, put func(list, vector)) {
		dot, square := m.zero(), m.zero()
		m.eachVector("x", func(c cursor) {
			values := c.load(row)
			m.addProduct(dot, values, c.load(x))
			m.addProduct(square, values, values)
		})
		put(dots, dot)
		put(squares, square)
	})
	m.finish()
}
