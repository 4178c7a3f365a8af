package kerneltest

import (
	"errors"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
)

// Refused fails the test unless err is a [kernels.ErrInvalid] that says each of words.
func Refused(t testing.TB, err error, words ...string) {
	t.Helper()
	if !errors.Is(err, kernels.ErrInvalid) {
		t.Errorf("got %v, want a refusal that says %q", err, words)
		return
	}
	testkit.Fails(t, err, words...)
}

// Bound picks the bound for a device's float type.
func Bound(device kernels.Device, f32, bf16 float64) float64 {
	if device.Info().Float == kernels.F32 {
		return f32
	}
	return bf16
}
