package torch

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// operand is the layout of what follows an opcode.
type operand struct {
	fixed   int  // bytes
	counted bool // they give a number of further bytes
	lines   int
}

const (
	opStop  = '.'
	opFrame = 0x95
)

var operands = func() (table [256]operand) {
	for opcodes, layout := range map[string]operand{
		"Khq\x80\x82":  {fixed: 1},
		"M\x83":        {fixed: 2},
		"Jjr\x84":      {fixed: 4},
		"G":            {fixed: 8},
		"UC\x8a\x8c":   {fixed: 1, counted: true},
		"TXB\x8b":      {fixed: 4, counted: true},
		"\x8d\x8e\x96": {fixed: 8, counted: true},
		"FILPSVgp":     {lines: 1},
		"ci":           {lines: 2},
	} {
		for _, opcode := range []byte(opcodes) {
			table[opcode] = layout
		}
	}
	table[opFrame] = operand{fixed: 8, counted: true}
	return table
}()

// checkLengths walks a pickle's instructions to see that every stated length lies within
// it, because gopickle allocates a length before it reads.
func checkLengths(program []byte) error {
	overrun := errors.New("an instruction runs past the end")
	for len(program) > 0 && program[0] != opStop {
		opcode := program[0]
		layout := operands[opcode]
		if len(program) < 1+layout.fixed {
			return overrun
		}
		var count [8]byte
		copy(count[:], program[1:1+layout.fixed])
		program = program[1+layout.fixed:]
		if layout.counted {
			length := binary.LittleEndian.Uint64(count[:])
			if length > uint64(len(program)) {
				return overrun
			}
			if opcode != opFrame { // a frame's bytes are instructions
				program = program[length:]
			}
		}
		for range layout.lines {
			_, program, _ = bytes.Cut(program, []byte("\n"))
		}
	}
	if len(program) == 0 {
		return overrun
	}
	return nil
}
