// Package cpu is the back end that runs on the host's cores, in F32.
//
// An operation has run when it returns. Its result does not depend on timing or
// on the number of threads: sums are split by the shapes alone, and joined in order.
package cpu

import (
	"fmt"
	"runtime"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
)

const id = "cpu"

type device struct {
	pool      *pool
	name      string
	buffers   map[*buffer]struct{}
	allocated int
	work      workspace
	recording *program
	closed    bool
}

// New returns a device that uses as many threads as GOMAXPROCS now allows. If
// TRANSDUCER_CPU_PATH names instructions that the processor lacks, its calls fail.
func New() kernels.Device { return newDevice(runtime.GOMAXPROCS(0)) }

func newDevice(threads int) *device {
	return &device{
		pool:      newPool(threads),
		name:      fmt.Sprintf("%s, %s, threads: %d", runtime.GOARCH, vec.Name, threads),
		buffers:   map[*buffer]struct{}{},
		allocated: threads * scratchBytes,
	}
}

func (d *device) Info() kernels.Info { return kernels.Info{ID: id, Name: d.name, Float: kernels.F32} }

func invalid(op, format string, values ...any) error {
	return fmt.Errorf("%w: %s: %s", kernels.ErrInvalid, op, fmt.Sprintf(format, values...))
}

func (d *device) checkOpen(op string) error {
	if d.closed {
		return invalid(op, "the device is closed")
	}
	return vec.ErrPath
}

// checkImmediate refuses a call that cannot be recorded.
func (d *device) checkImmediate(op string) error {
	if d.recording != nil {
		return invalid(op, "not allowed inside Record")
	}
	return d.checkOpen(op)
}

func (d *device) Wait() error { return d.checkImmediate("Wait") }

func (d *device) Time(launches func() error) (time.Duration, error) {
	if err := d.checkImmediate("Time"); err != nil {
		return 0, err
	}
	start := time.Now()
	err := launches()
	return time.Since(start), err
}

func (d *device) Close() error {
	for b := range d.buffers {
		b.Free()
	}
	*d = device{name: d.name, closed: true}
	return nil
}

// program is a list of operations whose arguments are checked and bound.
type program struct {
	device  *device
	steps   []func() error
	buffers map[*buffer]struct{}
	freed   bool
}

func (d *device) Record(launches func() error) (kernels.Program, error) {
	if err := d.checkImmediate("Record"); err != nil {
		return nil, err
	}
	p := &program{device: d, buffers: map[*buffer]struct{}{}}
	d.recording = p
	defer func() { d.recording = nil }()
	if err := launches(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *program) Run() error {
	const op = "Program.Run"
	if err := p.device.checkImmediate(op); err != nil {
		return err
	}
	if p.freed {
		return invalid(op, "the program was freed")
	}
	for b := range p.buffers {
		if b.freed {
			return invalid(op, "one of the program's buffers was freed")
		}
	}
	pool := p.device.pool
	pool.inProgram.Store(true)
	defer pool.inProgram.Store(false)
	for _, step := range p.steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (p *program) Free() { *p = program{device: p.device, freed: true} }
