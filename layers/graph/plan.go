package graph

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/kernels"
)

// Plan is a lowered graph. Its use is [Fill], Start, Download, [Row]. Like
// its device, it serves one goroutine at a time.
type Plan struct {
	arena      *Arena
	arenaBytes int
	block      block
	steps      []*step
	program    kernels.Program // recorded at the first run
	generation int             // of the arena that it was recorded over

	milestones []int
	reached    func(launches int) error // during RunInParts
}

// Start is Upload and then Run.
func (p *Plan) Start() error {
	if err := p.Upload(); err != nil {
		return err
	}
	return p.Run()
}

// Run replays the launches. It may return before the device has finished.
func (p *Plan) Run() error {
	if p.program == nil || p.generation != p.arena.generation {
		if err := p.record(); err != nil {
			return err
		}
	}
	return p.program.Run()
}

// Recorded reports whether the plan has run, and so whether every op's Launch has been called.
func (p *Plan) Recorded() bool { return p.program != nil }

// Launches names the ops that call the device, in order. Those of one chain are joined by " + ".
func (p *Plan) Launches() []string {
	var names []string
	for _, s := range p.steps {
		names = append(names, s.Name)
	}
	return names
}

func (p *Plan) record() error {
	p.freeProgram()
	if err := p.arena.reserve(p.arenaBytes); err != nil {
		return err
	}
	program, err := p.recordParts()
	if err == nil {
		p.program, p.generation = program, p.arena.generation
	}
	return err
}

func (p *Plan) launch() error {
	frame := Frame{Device: p.arena.device, plan: p}
	for steps := p.steps; len(steps) > 0; {
		count := together(steps)
		err := frame.launch(steps[:count])
		if frame.undeclared {
			err = fmt.Errorf("%w: it uses a value that is not among its In or Out", kernels.ErrInvalid)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", frame.step.Name, err)
		}
		steps = steps[count:]
	}
	return nil
}

func (p *Plan) freeProgram() {
	if p.program != nil {
		p.program.Free()
		p.program = nil
	}
}

// Free releases what the plan holds besides the arena.
func (p *Plan) Free() {
	p.freeProgram()
	p.block.free()
}

// Frame is what an op's Launch sees of its plan.
type Frame struct {
	Device     kernels.Device
	plan       *Plan
	step       *step
	undeclared bool
}

// Tensor returns the memory of a value. For nil, or an Optional output that
// nothing reads, it returns the absent tensor.
func (f *Frame) Tensor(value *Value) kernels.Tensor {
	if value == nil {
		return kernels.Tensor{}
	}
	root, firstCol := value.root()
	whole := kernels.Tensor{Offset: root.offset, Type: root.Type, Rows: root.Rows, Stride: root.stride()}
	switch root.home {
	case inArena:
		// The planner would have given its memory to another value.
		f.undeclared = f.undeclared || !slices.Contains(f.step.In, value) && !slices.Contains(f.step.Out, value)
		whole.Buffer = f.plan.arena.buffer
	case inBlock:
		whole.Buffer = f.plan.block.buffer
	case outside:
		whole = root.tensor
	case nowhere:
		return kernels.Tensor{}
	}
	return whole.SliceCols(firstCol, value.Cols)
}

// Live returns the count of a value's live rows, or the absent tensor if all are.
func (f *Frame) Live(value *Value) kernels.Tensor { return f.Tensor(value.Live) }

// Addend returns what an op that Sums must add to its first output, if anything.
func (f *Frame) Addend() kernels.Tensor { return f.Tensor(f.step.addend) }
