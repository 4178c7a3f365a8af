package cuda

import "github.com/transducer/transducer/kernels"

// SetMultiprocessors makes a device plan its launches as if the card had so many.
func SetMultiprocessors(d kernels.Device, count int) { d.(*device).multiprocessors = count }

// PreferSinglePass makes attention's backward pass a single one wherever it can be, however short the sequences.
func PreferSinglePass(d kernels.Device) { d.(*device).prefersSinglePass = true }
