package main

const (
	neonLanes = 4
	neonBytes = neonLanes * floatBytes
)

// neon is arm64's vector instructions. Its constants are registers that a function loads first.
type neon struct{ armAssembler }

// armInstruction is the word of an instruction on four 32-bit lanes, with every register 0.
type armInstruction struct {
	name string
	word uint32
}

var (
	fadd  = armInstruction{"fadd", 0x4E20D400}
	fmax  = armInstruction{"fmax", 0x4E20F400}
	fcmge = armInstruction{"fcmge", 0x6E20E400}
	cmhs  = armInstruction{"cmhs", 0x6EA03C00}

	neonOperations = map[operation]armInstruction{
		opAdd: fadd, opSub: {"fsub", 0x4EA0D400}, opMul: {"fmul", 0x6E20DC00}, opDiv: {"fdiv", 0x6E20FC00},
		opMax: fmax, opMin: {"fmin", 0x4EA0F400}, opMaxNumber: {"fmaxnm", 0x4E20C400},
		opAnd: {"and", 0x4E201C00}, opXor: {"eor", 0x6E201C00}, opAddIntegers: {"add", 0x4EA08400}, opMulIntegers: {"mul", 0x4EA09C00},
	}
	// These combine neighbouring lanes.
	neonFolds = map[operation]armInstruction{opAdd: {"faddp", 0x6E20D400}, opMax: {"fmaxp", 0x6E20F400}}
)

func (n *neon) ownRoutines() {
	n.comparisons()
	n.sumRows()
	for rows := 1; rows <= stripRows; rows++ {
		n.strip(rows)
	}
	n.packPanels()
	n.transposeBand()
	n.prefetch()
}

// set emits dst = x op y, and returns dst.
func (n *neon) set(dst vector, op armInstruction, x, y vector) vector {
	n.encode(op.word, op.name+" v%d, v%d, v%d", dst, x, y)
	return dst
}

// produce emits an instruction whose last operand is a new vector, and returns that.
func (n *neon) produce(format string, sources ...any) vector {
	v := &armVector{}
	n.emit(format, append(sources, v)...)
	return v
}

func (n *neon) finish() { n.emit("RET") }

// reduce folds the lanes of v into its first.
func (n *neon) reduce(fold operation, v vector) vector {
	n.set(v, neonFolds[fold], v, v)
	return n.set(v, neonFolds[fold], v, v)
}

func (n *neon) result(fold operation, v vector) {
	n.emit("FMOVS F%d, %s", n.reduce(fold, v), n.returned())
	n.finish()
}

func (n *neon) list(name string) list { return n.base(name) }

func (n *neon) broadcast(name string) vector {
	bits := n.newWord()
	n.emit("MOVWU %s, %s", address(n.param(name)), bits)
	return n.produce("VDUP %s, V%d.S4", bits)
}

func (n *neon) ramp(first, step uint32) vector {
	key := [2]uint32{first, step}
	if n.constants[key] == nil {
		n.constants[key] = &armVector{}
		n.prologue = append(n.prologue, armLine{
			format: "VMOVQ $0x%08X%08X, $0x%08X%08X, V%d", operands: []any{first + step, first, first + 3*step, first + 2*step, n.constants[key]},
		})
	}
	return n.constants[key]
}

func (n *neon) zero() vector { return n.produce("VMOVI $0, V%d.B16") }

func (n *neon) variable(v vector) vector { return n.produce("VMOV V%d.B16, V%d.B16", v) }

func (n *neon) apply(op operation, x, y vector) vector {
	return n.set(&armVector{}, neonOperations[op], x, y)
}

func (n *neon) update(v vector, op operation, x vector) {
	if op == opMaxNumber {
		x = n.apply(opMax, x, x) // only a quiet NaN is ignored, and this makes it one
	}
	n.set(v, neonOperations[op], x, v)
}

func (n *neon) addProduct(sum, x, y vector) { n.emit("VFMLA V%d.S4, V%d.S4, V%d.S4", y, x, sum) }
func (n *neon) subProduct(sum, x, y vector) { n.emit("VFMLS V%d.S4, V%d.S4, V%d.S4", y, x, sum) }

// addScaled adds x times the first lane of scale.
func (n *neon) addScaled(sum, x, scale vector) {
	n.encode(0x4F801000, "fmla v%d, v%d, v%d.s[0]", sum, x, scale)
}

func (n *neon) mulAdd(x, y, z vector) vector {
	sum := n.variable(z)
	n.addProduct(sum, x, y)
	return sum
}

func (n *neon) sqrt(x vector) vector {
	root := &armVector{}
	n.encode(0x6EA1F800, "fsqrt v%d, v%d", root, x)
	return root
}

func (n *neon) shiftLeft(x vector, bits uint8) vector {
	return n.produce("VSHL $%d, V%d.S4, V%d.S4", bits, x)
}

func (n *neon) shiftRight(x vector, bits uint8) vector {
	return n.produce("VUSHR $%d, V%d.S4, V%d.S4", bits, x)
}

func (n *neon) whereAtLeast(x, least, value vector) vector {
	return n.apply(opAnd, n.set(&armVector{}, cmhs, x, least), value)
}
