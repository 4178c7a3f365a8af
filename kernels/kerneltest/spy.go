package kerneltest

import (
	"bytes"
	"slices"

	"github.com/transducer/transducer/kernels"
)

// Spy is a device that counts transfers, can run short of memory, and can spoil what it allocates.
type Spy struct {
	kernels.Device
	Limit      int  // on the bytes held, if not 0
	ClaimFP8   bool // say that FP8 runs on hardware, so that models use it
	ClaimGPU   bool // say that it is cuda:0, so that models overlap their own work with the device's
	Unrecorded bool // a Program calls its launches afresh at each run
	// ChainWidth, if set, replaces the device's, so that plans are lowered with or without chains.
	ChainWidth *int
	// FactorsRows likewise, so that sparse tables are trained with or without factors.
	FactorsRows *bool
	// Buffers is what has been allocated and not yet forgotten by the test.
	Buffers       []kernels.Buffer
	Writes, Reads int
}

// Info describes the device.
func (s *Spy) Info() kernels.Info {
	info := s.Device.Info()
	info.FP8 = info.FP8 || s.ClaimFP8
	if s.ClaimGPU {
		info.ID = "cuda:0"
	}
	if s.FactorsRows != nil {
		info.FactorsRows = *s.FactorsRows
	}
	if s.ChainWidth != nil {
		info.ChainWidth = *s.ChainWidth
	}
	return info
}

// Alloc allocates within the limit.
func (s *Spy) Alloc(size int) (kernels.Buffer, error) {
	if free := s.Limit - s.Allocated(); s.Limit > 0 && size > free {
		return nil, &kernels.OutOfMemoryError{Device: s.Info().ID, Needed: size, Free: max(free, 0)}
	}
	buffer, err := s.Device.Alloc(size)
	if err == nil {
		s.Buffers = append(s.Buffers, buffer)
	}
	return buffer, err
}

func (s *Spy) Write(dst kernels.Buffer, offset int, src []byte) error {
	s.Writes++
	return s.Device.Write(dst, offset, src)
}

func (s *Spy) Read(dst []byte, src kernels.Buffer, offset int) error {
	s.Reads++
	return s.Device.Read(dst, src, offset)
}

// ReadDuring counts as a read.
func (s *Spy) ReadDuring(dst []byte, src kernels.Buffer, offset int, meanwhile func()) error {
	s.Reads++
	return s.Device.ReadDuring(dst, src, offset, meanwhile)
}

// Record returns the device's recording, unless the Spy is Unrecorded.
func (s *Spy) Record(launches func() error) (kernels.Program, error) {
	if s.Unrecorded {
		return unrecorded(launches), nil
	}
	return s.Device.Record(launches)
}

type unrecorded func() error

func (u unrecorded) Run() error { return u() }
func (unrecorded) Free()        {}

// PoisonArena fills the largest of Buffers, which is the arena once the test has
// forgotten the weights, with bytes that are NaN in every float type.
func (s *Spy) PoisonArena() error {
	arena := slices.MaxFunc(s.Buffers, func(a, b kernels.Buffer) int { return a.Size() - b.Size() })
	return s.Device.Write(arena, 0, bytes.Repeat([]byte{0xFF}, arena.Size()))
}
