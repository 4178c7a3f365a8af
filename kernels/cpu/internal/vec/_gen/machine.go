package main

import "math"

// A vector is a register or a constant, and a list is a register that points to 32-bit values.
type (
	vector any
	list   any
)

// operation combines two vectors, lane by lane.
type operation int

const (
	opAdd operation = iota
	opSub
	opMul
	opDiv
	opMax       // passes on a NaN in its second operand
	opMin       // likewise
	opMaxNumber // ignores a NaN in its first operand
	opAnd
	opXor
	opAddIntegers
	opMulIntegers
)

// machine is an instruction set, as the routines on lists see it. Strings name parameters.
type machine interface {
	begin(name, signature string)
	finish()
	// result ends the function by returning the lanes of v, folded.
	result(fold operation, v vector)

	list(name string) list
	broadcast(name string) vector
	// ramp is the constant whose lane i is first + i × step.
	ramp(first, step uint32) vector
	// variable is a new register with the value of v, and zero one with 0.
	variable(v vector) vector
	zero() vector

	apply(op operation, x, y vector) vector
	// update sets a variable to x op v.
	update(v vector, op operation, x vector)
	addProduct(sum, x, y vector)
	subProduct(sum, x, y vector)
	// mulAdd is x × y + z. It may overwrite x, which must be a variable.
	mulAdd(x, y, z vector) vector
	sqrt(x vector) vector
	shiftLeft(x vector, bits uint8) vector
	shiftRight(x vector, bits uint8) vector
	// whereAtLeast is value in the lanes where x ≥ least as unsigned integers, and 0 in the others.
	whereAtLeast(x, least, value vector) vector

	// eachVector emits body twice: for the whole vectors of a slice's length, and for the rest.
	eachVector(slice string, body func(cursor))
	// eachRow emits a loop over the rows of table, stride apart, that ids pick. With
	// put, body sets the row's element of a list to the sum of a vector's lanes.
	eachRow(body func(row list, put func(list, vector)))

	ownRoutines()
	writeAssembly(path string)
}

// cursor is one vector's place in lists that are walked together. Past their end,
// no memory is touched.
type cursor interface {
	// load gives zeros past the end, and loadOr the lanes of rest.
	load(from list) vector
	loadOr(from list, rest vector) vector
	// loadKept may leave out the lanes in which keep is 0.
	loadKept(from list, keep vector) vector
	store(v vector, to list)
	// step is the distance to the next place.
	step() uint32
}

func integers(value uint32) vector { return m.ramp(value, 0) }
func floats(value float32) vector  { return integers(math.Float32bits(value)) }

func add(x, y vector) vector { return m.apply(opAdd, x, y) }
func sub(x, y vector) vector { return m.apply(opSub, x, y) }
func mul(x, y vector) vector { return m.apply(opMul, x, y) }
func div(x, y vector) vector { return m.apply(opDiv, x, y) }
