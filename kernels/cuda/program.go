package cuda

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// program is a CUDA graph, with the working memory whose addresses it has frozen.
type program struct {
	device *device
	graph  driver.Graph
	held   []*buffer
	tables map[*buffer][]byte // still to be written
	blanks []*buffer          // still to be zeroed
}

func (d *device) Record(launches func() error) (kernels.Program, error) {
	p := &program{device: d, tables: map[*buffer][]byte{}}
	err := d.doNow("Record", func() (err error) {
		d.recording = p
		defer func() { d.recording = nil }()
		p.graph, err = d.context.Capture(d.stream, launches)
		for _, b := range p.blanks {
			err = cmp.Or(err, d.context.Zero(b.address, b.size, d.stream))
		}
		return err
	})
	for b, content := range p.tables {
		if delete(p.tables, b); err == nil {
			err = d.Write(b, 0, content)
		}
	}
	if err != nil {
		p.Free()
		return nil, err
	}
	d.programs[p] = struct{}{}
	return p, nil
}

func (p *program) hold(b *buffer) {
	if !slices.Contains(p.held, b) {
		b.holders++
		p.held = append(p.held, b)
	}
}

// table returns memory of the program that is being recorded, which is given this content when the recording ends.
func (o *operation) table(content []byte) driver.Pointer {
	b, err := o.allocate(len(content))
	if err != nil {
		o.fail(err)
		return 0
	}
	o.recording.held, o.recording.tables[b] = append(o.recording.held, b), content
	return b.address
}

func (p *program) Run() error {
	d := p.device
	if p.graph == 0 {
		return fmt.Errorf("%w: the program is freed", kernels.ErrInvalid)
	}
	return d.doNow("Run", func() error { return d.context.Replay(p.graph, d.stream) })
}

func (p *program) Free() {
	d := p.device
	if p.graph != 0 {
		delete(d.programs, p)
		// A failure here is a fault of the card, which the next Read or Wait reports.
		_ = d.do(func() error { return d.context.DestroyGraph(p.graph) })
	}
	for _, b := range p.held {
		b.release()
	}
	p.graph, p.held = 0, nil
}

type pauseParams struct {
	nanoseconds int64
}

var pauseKernel = newKernel[pauseParams]("elementwise", "pause")

func (d *device) Time(launches func() error) (elapsed time.Duration, err error) {
	const flushBytes = 256 << 20 // several times the L2 cache
	err = d.doNow("Time", func() error {
		// The pause lets the host queue the launches before the card reaches them.
		err := d.run(nil, func(o *operation) {
			o.zero(o.scratch(kernels.I32, 1, flushBytes/kernels.I32.Size()))
			pauseKernel.launch(o, driver.Grid{Blocks: 1, Threads: 1}, &pauseParams{time.Millisecond.Nanoseconds()})
		})
		if err == nil {
			elapsed, err = d.context.Time(d.stream, launches)
		}
		return err
	})
	return elapsed, err
}
