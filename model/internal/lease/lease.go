// Package lease opens or borrows the device that a model or a trainer runs on.
package lease

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/cuda"
	"github.com/transducer/transducer/model/internal/invalid"
)

// OpenDevice opens a device by name, and says why it is that one.
func OpenDevice(name string, deterministic bool) (device kernels.Device, reason string, err error) {
	options := cuda.Options{Deterministic: deterministic}
	switch name {
	case "", "auto":
		device, card, err := openFirstGPU(options)
		if errors.Is(err, kernels.ErrInvalid) {
			return nil, "", err
		}
		if err != nil {
			return cpu.New(), err.Error(), nil
		}
		return device, fmt.Sprintf("it is the first GPU that opens, and takes the %s path", card.Path), nil
	case "cpu":
		device = cpu.New()
	case "cuda":
		device, _, err = openFirstGPU(options)
	default:
		digits, isGPU := strings.CutPrefix(name, "cuda:")
		ordinal, parseErr := strconv.ParseUint(digits, 10, 16)
		if !isGPU || parseErr != nil {
			return nil, "", invalid.Errorf("Options.Device: %q is not auto, cpu, cuda or cuda:N", name)
		}
		device, err = cuda.Open(int(ordinal), options)
	}
	return device, "it was asked for", err
}

func openFirstGPU(options cuda.Options) (kernels.Device, cuda.Card, error) {
	cards, err := cuda.Devices()
	if err != nil {
		return nil, cuda.Card{}, err
	}
	return openFirst(cards, func(ordinal int) (kernels.Device, error) { return cuda.Open(ordinal, options) })
}

// openFirst tries every card, since a supported one may be full, broken or held by another process.
func openFirst(cards []cuda.Card, open func(ordinal int) (kernels.Device, error)) (kernels.Device, cuda.Card, error) {
	if len(cards) == 0 {
		return nil, cuda.Card{}, fmt.Errorf("%w: the driver lists none", cuda.ErrUnavailable)
	}
	var failures error
	for _, card := range cards {
		device, err := open(card.Ordinal)
		switch {
		case err == nil:
			return device, card, nil
		case failures == nil:
			failures = fmt.Errorf("cuda:%d: %w", card.Ordinal, err)
		default:
			failures = fmt.Errorf("%w; cuda:%d: %w", failures, card.Ordinal, err)
		}
	}
	return nil, cuda.Card{}, failures
}

// Lease is a device in use by one model or trainer, with the logger to report to.
type Lease struct {
	Device kernels.Device
	Logger *slog.Logger
	owned  bool
}

// New borrows backend or, without one, opens the named device. logger may be nil.
func New(name string, deterministic bool, backend kernels.Device, logger *slog.Logger) (Lease, error) {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	if backend != nil && deterministic {
		return Lease{}, invalid.Errorf("Options.Deterministic cannot change a Backend that is already open: open it in that mode instead")
	}
	if backend != nil {
		return Lease{Device: backend, Logger: logger}, nil
	}
	device, reason, err := OpenDevice(name, deterministic)
	if err != nil {
		return Lease{}, err
	}
	if name == "" || name == "auto" {
		logger.Info(fmt.Sprintf("using %s (%s): %s", device.Info().ID, device.Info().Name, reason))
	}
	return Lease{Device: device, Logger: logger, owned: true}, nil
}

// OnCPU opens the CPU, and logs nothing.
func OnCPU() Lease {
	return Lease{Device: cpu.New(), Logger: slog.New(slog.DiscardHandler), owned: true}
}

// Close closes the device unless it was borrowed.
func (l Lease) Close() error {
	if !l.owned {
		return nil
	}
	return l.Device.Close()
}
