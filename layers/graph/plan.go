package graph

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/kernels"
)

// Arena is the working memory that the plans of one device share. It grows to
// the largest that has run, and keeps nothing from one plan's run to another's.
type Arena struct {
	device     kernels.Device
	buffer     kernels.Buffer
	generation int // changes with buffer
}

// NewArena returns an empty arena.
func NewArena(device kernels.Device) *Arena { return &Arena{device: device} }

func (a *Arena) reserve(bytes int) error {
	if a.buffer != nil && a.buffer.Size() >= bytes {
		return nil
	}
	a.Free()
	buffer, err := a.device.Alloc(bytes)
	if err == nil {
		a.buffer = buffer
	}
	return err
}

// Free releases the memory. A plan that runs later allocates it again.
func (a *Arena) Free() {
	if a.buffer != nil {
		a.buffer.Free()
		a.buffer = nil
	}
	a.generation++
}

// Plan is a lowered graph. Its use is [Fill], Start, Download, [Row]. Like
// its device, it serves one goroutine at a time.
type Plan struct {
	arena      *Arena
	arenaBytes int
	block      block
	segments   [][]*step
	programs   []kernels.Program // one a segment, recorded at the first run
	generation int               // of the arena that they were recorded over
}

// Start is Upload and then Run.
func (p *Plan) Start() error {
	if err := p.Upload(); err != nil {
		return err
	}
	return p.Run()
}

// Run replays every segment. It may return before the device has finished.
func (p *Plan) Run() error {
	for segment := range p.segments {
		if err := p.RunSegment(segment); err != nil {
			return err
		}
	}
	return nil
}

// RunSegment replays one segment, counted from 0.
func (p *Plan) RunSegment(segment int) error {
	if segment < 0 || segment >= len(p.segments) {
		return fmt.Errorf("%w: segment %d of %d", kernels.ErrInvalid, segment, len(p.segments))
	}
	if p.programs == nil || p.generation != p.arena.generation {
		if err := p.record(); err != nil {
			return err
		}
	}
	return p.programs[segment].Run()
}

// RunUnrecorded does what Run does, one launch at a time.
func (p *Plan) RunUnrecorded() error {
	if err := p.arena.reserve(p.arenaBytes); err != nil {
		return err
	}
	return p.launch(slices.Concat(p.segments...))
}

// Launches names the ops that call the device, in order.
func (p *Plan) Launches() []string {
	var names []string
	for _, s := range slices.Concat(p.segments...) {
		names = append(names, s.Name)
	}
	return names
}

func (p *Plan) record() error {
	p.freePrograms()
	if err := p.arena.reserve(p.arenaBytes); err != nil {
		return err
	}
	for _, steps := range p.segments {
		program, err := p.arena.device.Record(func() error { return p.launch(steps) })
		if err != nil {
			p.freePrograms()
			return err
		}
		p.programs = append(p.programs, program)
	}
	p.generation = p.arena.generation
	return nil
}

func (p *Plan) launch(steps []*step) error {
	frame := Frame{Device: p.arena.device, plan: p}
	for _, frame.step = range steps {
		err := frame.step.Launch(&frame)
		if frame.undeclared {
			err = fmt.Errorf("%w: it uses a value that is not among its In or Out", kernels.ErrInvalid)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", frame.step.Name, err)
		}
	}
	return nil
}

func (p *Plan) freePrograms() {
	for _, program := range p.programs {
		program.Free()
	}
	p.programs = nil
}

// Free releases what the plan holds besides the arena.
func (p *Plan) Free() {
	p.freePrograms()
	p.block.buffer.Free()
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
