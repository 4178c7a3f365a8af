package main

import (
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/gotypes"
)

// armAssembler does for arm64 what avo does for amd64: it finds parameters and picks registers.
type armAssembler struct {
	text strings.Builder

	// Of the current function.
	signature *gotypes.Signature
	constants map[[2]uint32]*armVector
	prologue  []armLine // loads the constants
	lines     []armLine
	labelled  map[string]int
	words     int
}

// armVector is a vector register, whose number is picked when its function ends.
type armVector struct{ number int }

// armLine is an instruction whose operands are printed once the vectors have numbers.
type armLine struct {
	format   string
	operands []any
	// Go's assembler knows few of NEON's instructions. The others are given as a word, which
	// takes the operands' numbers, and their format is a comment in Arm's syntax.
	word     uint32
	backward int // the length of the loop that it closes
}

func (a *armAssembler) begin(name, signature string) {
	a.flush()
	var err error
	if a.signature, err = gotypes.ParseSignature("func" + signature); err != nil {
		log.Fatal(err)
	}
	a.constants, a.labelled, a.words = map[[2]uint32]*armVector{}, map[string]int{}, 0
	fmt.Fprintf(&a.text, "\n// func %s%s\nTEXT ·%[1]s(SB), NOSPLIT, $0-%[3]d\n", name, signature, a.signature.Bytes())
}

func (a *armAssembler) emit(format string, operands ...any) {
	a.lines = append(a.lines, armLine{format: format, operands: operands})
}

// encode takes the destination first.
func (a *armAssembler) encode(word uint32, comment string, vectors ...any) {
	a.lines = append(a.lines, armLine{format: comment, operands: vectors, word: word})
}

func (a *armAssembler) label(name string) {
	a.labelled[name] = len(a.lines)
	a.emit(name + ":")
}

// jump ends an instruction with its target.
func (a *armAssembler) jump(instruction, target string) {
	line := armLine{format: instruction + " " + target}
	if start, passed := a.labelled[target]; passed {
		line.backward = len(a.lines) - start
	}
	a.lines = append(a.lines, line)
}

// newWord returns a general register, which is not used again in the function.
func (a *armAssembler) newWord() string {
	const firstReserved, reserved, last = 16, 3, 25
	number := a.words
	if a.words++; number >= firstReserved {
		number += reserved
	}
	if number > last {
		log.Fatal("out of general registers")
	}
	return fmt.Sprint("R", number)
}

func address(of gotypes.Component) string {
	part, err := of.Resolve()
	if err != nil {
		log.Fatal(err)
	}
	return part.Addr.Asm()
}

func (a *armAssembler) param(name string) gotypes.Component { return a.signature.Params().Lookup(name) }
func (a *armAssembler) returned() string                    { return address(a.signature.Results().At(0)) }

func (a *armAssembler) loadWord(from gotypes.Component) string {
	r := a.newWord()
	a.emit("MOVD %s, %s", address(from), r)
	return r
}

func (a *armAssembler) word(name string) string    { return a.loadWord(a.param(name)) }
func (a *armAssembler) base(slice string) string   { return a.loadWord(a.param(slice).Base()) }
func (a *armAssembler) length(slice string) string { return a.loadWord(a.param(slice).Len()) }

// byteCount loads a parameter that counts floats.
func (a *armAssembler) byteCount(name string) string {
	count := a.word(name)
	a.emit("LSL $2, %s", count)
	return count
}

func (l *armLine) vectors(yield func(*armVector) bool) {
	for _, operand := range l.operands {
		if v, ok := operand.(*armVector); ok && !yield(v) {
			return
		}
	}
}

// numberVectors gives each vector a register from its first line to its last, or to the end
// of a loop that it enters.
func numberVectors(lines []armLine) {
	first, last := map[*armVector]int{}, map[*armVector]int{}
	for i, line := range lines {
		for v := range line.vectors {
			if _, seen := first[v]; !seen {
				first[v] = i
			}
			last[v] = i
		}
		for v := range first {
			if start := i - line.backward; first[v] < start && last[v] >= start {
				last[v] = i
			}
		}
	}
	var holders [32]*armVector
	for i, line := range lines {
		for v := range line.vectors {
			if first[v] == i && !slices.Contains(holders[:], v) {
				v.number = slices.IndexFunc(holders[:], func(holder *armVector) bool { return holder == nil || last[holder] < i })
				if v.number < 0 {
					log.Fatal("out of vector registers")
				}
				holders[v.number] = v
			}
		}
	}
}

// flush prints the current function.
func (a *armAssembler) flush() {
	lines := append(a.prologue, a.lines...)
	a.prologue, a.lines = nil, nil
	numberVectors(lines)
	for _, line := range lines {
		operands := slices.Clone(line.operands)
		word := line.word
		for i, operand := range operands {
			if v, ok := operand.(*armVector); ok {
				operands[i] = v.number
				if line.word != 0 {
					word |= uint32(v.number) << [...]int{0, 5, 16}[i]
				}
			}
		}
		switch text := fmt.Sprintf(line.format, operands...); {
		case word != 0:
			fmt.Fprintf(&a.text, "\tWORD $0x%08X // %s\n", word, text)
		case strings.HasSuffix(text, ":"):
			fmt.Fprintf(&a.text, "%s\n", text)
		default:
			fmt.Fprintf(&a.text, "\t%s\n", text)
		}
	}
}

func (a *armAssembler) writeAssembly(path string) {
	a.flush()
	write(path, "#include \"textflag.h\"\n"+a.text.String())
}
