package driver

import (
	"errors"
	"strings"
	"testing"

	"github.com/transducer/transducer/kernels"
)

func TestOnlyFatalResultsLoseTheDevice(t *testing.T) {
	original := errorText
	t.Cleanup(func() { errorText = original })
	errorText = func(int32) string { return "the driver's words" }
	// Of these, cuda.h says that the process must be relaunched or the context destroyed.
	for _, sticky := range []int32{226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911} {
		if err := failure("cuCall", sticky); !errors.Is(err, kernels.ErrDeviceLost) || !strings.Contains(err.Error(), "cuCall: the driver's words") {
			t.Errorf("result %d gave %v", sticky, err)
		}
	}
	// A bad value, no memory, a busy card, bad PTX, too large a launch and a spoilt capture.
	for _, passing := range []int32{1, 2, 46, 218, 701, 901} {
		if err := failure("cuCall", passing); err == nil || errors.Is(err, kernels.ErrDeviceLost) {
			t.Errorf("result %d gave %v", passing, err)
		}
	}
}
