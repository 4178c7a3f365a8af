// Package core is the inside of a model, which the packages model and train
// share: its contents on the host, and the engine that runs it on a device.
package core

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/cuda"
	"github.com/transducer/transducer/model/internal/arch"
)

// OpenDevice opens a device by name, and says why it is that one.
func OpenDevice(name string) (device kernels.Device, reason string, err error) {
	switch name {
	case "", "auto":
		if device, err = openFirstGPU(); err != nil {
			return cpu.New(), err.Error(), nil
		}
		return device, "it is the first supported GPU", nil
	case "cpu":
		device = cpu.New()
	case "cuda":
		device, err = openFirstGPU()
	default:
		digits, isGPU := strings.CutPrefix(name, "cuda:")
		ordinal, parseErr := strconv.ParseUint(digits, 10, 16)
		if !isGPU || parseErr != nil {
			return nil, "", arch.Fieldf("device", "%q is not auto, cpu, cuda or cuda:N", name)
		}
		device, err = cuda.Open(int(ordinal))
	}
	return device, "it was asked for", err
}

func openFirstGPU() (kernels.Device, error) {
	cards, err := cuda.Devices()
	if err != nil {
		return nil, err
	}
	for _, card := range cards {
		if card.Supported {
			return cuda.Open(card.Ordinal)
		}
	}
	return cuda.Open(0) // for its account of what is wrong
}

// Lease is a device in use by one model or trainer, with the logger to report to.
type Lease struct {
	Device kernels.Device
	Logger *slog.Logger
	owned  bool
}

// NewLease borrows backend or, without one, opens the named device. logger may be nil.
func NewLease(name string, backend kernels.Device, logger *slog.Logger) (Lease, error) {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	if backend != nil {
		return Lease{Device: backend, Logger: logger}, nil
	}
	device, reason, err := OpenDevice(name)
	if err != nil {
		return Lease{}, err
	}
	if name == "" || name == "auto" {
		logger.Info(fmt.Sprintf("using %s (%s): %s", device.Info().ID, device.Info().Name, reason))
	}
	return Lease{Device: device, Logger: logger, owned: true}, nil
}

// Close closes the device unless it was borrowed.
func (l Lease) Close() error {
	if !l.owned {
		return nil
	}
	return l.Device.Close()
}
