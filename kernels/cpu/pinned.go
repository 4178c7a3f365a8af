package cpu

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

// pinned is ordinary memory.
type pinned struct {
	device *device
	memory []byte
}

func (d *device) Pin(bytes int) (kernels.Pinned, error) {
	if err := check.Pin(bytes); err != nil {
		return nil, err
	}
	return &pinned{d, make([]byte, bytes)}, nil
}

func (p *pinned) Bytes() ([]byte, error) { return p.memory, nil }

func (p *pinned) Send(dst kernels.Buffer, stretches [][2]int) error {
	if err := check.Send(p.memory, dst, stretches); err != nil {
		return err
	}
	for _, s := range stretches {
		if err := p.device.Write(dst, s[0], p.memory[s[0]:s[1]]); err != nil {
			return err
		}
	}
	return nil
}

func (p *pinned) Free() { p.memory = nil }
