// Package cuda is the back end for NVIDIA GPUs. It computes in bf16 and FP8, and needs
// only the driver: its kernels are embedded, already compiled. Hopper cards have kernels
// of their own; all others from Ampere on share a second set, the Ampere path.
package cuda

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/target"
)

// ErrUnavailable marks the lack of a driver or of a supported card.
var ErrUnavailable = errors.New("no usable GPU")

var errClosed = fmt.Errorf("%w: the device is closed", kernels.ErrInvalid)

// Card describes one GPU.
type Card struct {
	Ordinal      int
	Name         string
	Memory       int    // bytes
	Major, Minor int    // compute capability
	Supported    bool   // by our kernels, with the driver that is installed
	Path         string // "hopper" or "ampere": the kernels that it runs by default, if supported
	Reason       string // why it is not supported
}

// Options adjust a device. The zero Options is the fastest.
type Options struct {
	// Deterministic makes equal inputs give equal bits on one kind of card, at some
	// cost in speed. Otherwise the order in which gradients are summed varies.
	Deterministic bool
	// Ampere forces the Ampere path on a Hopper card, as TRANSDUCER_CUDA_PATH=ampere does.
	Ampere bool
	// Stream, if not 0, is a program's own CUstream on the card's primary context. The device works on it,
	// in order with the program, and leaves it open. It cannot be the default stream, which CUDA cannot record.
	Stream uintptr
}

// Devices lists the machine's GPUs, supported or not.
func Devices() ([]Card, error) {
	forced, err := Options{}.forcesAmpere()
	if err != nil {
		return nil, err
	}
	found, err := driver.Cards()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	cards := make([]Card, len(found))
	for i, card := range found {
		cards[i], _ = assess(i, card, forced)
	}
	return cards, nil
}

// device is one stream on a card's primary context.
type device struct {
	info            kernels.Info
	multiprocessors int
	target          *target.Target
	ampere          bool // whether that is of the Ampere path
	deterministic   bool
	forced          forcedAttention
	sweepsAlways    bool            // even for a search of few queries, for tests
	foldsAlways     bool            // even where that is slower, for tests
	forcedTiling    *tiling         // of every product, for tests
	context         *driver.Context // nil once closed
	stream          driver.Stream
	ownsStream      bool

	modules   map[string]driver.Module
	functions map[string]*function
	parameter [maxParameterBytes]byte

	buffers   map[*buffer]struct{}
	allocated int
	staging   staging
	mailbox   mailbox
	pinned    map[*pinned]struct{}
	landing   landing
	workspace *buffer
	blank     *buffer // working memory that operations leave zero
	constants map[*constant]*buffer

	programs  map[*program]struct{}
	recording *program
}

// Open starts a device on the card with the given ordinal.
func Open(ordinal int, options Options) (kernels.Device, error) {
	forced, err := options.forcesAmpere()
	if err != nil {
		return nil, err
	}
	cards, err := driver.Cards()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if ordinal < 0 || ordinal >= len(cards) {
		return nil, fmt.Errorf("%w: there is no cuda:%d; the driver lists %d", ErrUnavailable, ordinal, len(cards))
	}
	card := cards[ordinal]
	described, images := assess(ordinal, card, forced)
	if !described.Supported {
		return nil, fmt.Errorf("%w: %s", ErrUnavailable, described.Reason)
	}
	ampere := images.Path == target.Ampere
	context, err := driver.Retain(ordinal)
	if err != nil {
		return nil, err
	}
	d := &device{
		info:            kernels.Info{ID: fmt.Sprint("cuda:", ordinal), Name: card.Name, Float: kernels.BF16, FP8: !ampere, Memory: card.Memory, FactorsRows: true},
		multiprocessors: card.Multiprocessors,
		target:          images,
		ampere:          ampere,
		deterministic:   options.Deterministic,
		context:         context,
		stream:          driver.Stream(options.Stream),
		modules:         map[string]driver.Module{},
		functions:       map[string]*function{},
		buffers:         map[*buffer]struct{}{},
		pinned:          map[*pinned]struct{}{},
		constants:       map[*constant]*buffer{},
		programs:        map[*program]struct{}{},
	}
	if !ampere {
		d.info.ChainWidth = chainWidth
	}
	if err := d.do(d.start); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *device) start() (err error) {
	if d.stream == 0 {
		if d.stream, err = d.context.NewStream(); err != nil {
			return err
		}
		d.ownsStream = true
	}
	if d.staging.memory, err = d.context.AllocPinned(stagingBytes + allocationUnit); err != nil {
		return err
	}
	clear(d.staging.memory[stagingBytes:])
	if err := d.mailbox.open(d.context); err != nil {
		return err
	}
	return d.uploadConstants()
}

func (d *device) Info() kernels.Info { return d.info }

// do runs driver calls in the device's context.
func (d *device) do(calls func() error) error {
	if d.context == nil {
		return errClosed
	}
	return d.context.Do(calls)
}

// doNow is do for calls that cannot be recorded.
func (d *device) doNow(name string, calls func() error) error {
	if d.recording != nil {
		return fmt.Errorf("%w: %s inside Record", kernels.ErrInvalid, name)
	}
	return d.do(calls)
}

func (d *device) Wait() error { return d.doNow("Wait", d.wait) }

func (d *device) wait() error {
	d.staging.used = 0
	return d.context.Wait(d.stream)
}

func (d *device) Close() error {
	if d.context == nil {
		return nil
	}
	err := d.do(func() error {
		failures := []error{d.wait(), d.mailbox.close(d.context), d.closePinned()}
		for p := range d.programs {
			failures = append(failures, d.context.DestroyGraph(p.graph))
		}
		for b := range d.buffers {
			failures = append(failures, d.context.Free(b.address))
		}
		for _, module := range d.modules {
			failures = append(failures, d.context.UnloadModule(module))
		}
		if d.staging.memory != nil {
			failures = append(failures, d.context.FreePinned(d.staging.memory))
		}
		if d.ownsStream {
			failures = append(failures, d.context.DestroyStream(d.stream))
		}
		return cmp.Or(failures...) // after a fault on the card, every call repeats it
	})
	err = errors.Join(err, d.context.Release())
	*d = device{info: d.info}
	return err
}
