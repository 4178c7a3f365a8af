package cuda_test

import (
	"bytes"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// checkZeros returns how many there are.
func checkZeros(t *testing.T, device kernels.Device) int {
	t.Helper()
	content := testkit.Must(cuda.ReadZeros(device))(t)
	if left := len(content) - bytes.Count(content, []byte{0}); left > 0 {
		t.Errorf("%d of %d bytes that should be zero are not", left, len(content))
	}
	return len(content)
}

// The driver hands out freed memory again, and a recording cannot clear it.
func TestZerosGrowWhileRecording(t *testing.T) {
	const size = 1 << 16
	device := testenv.GPU(t)
	dirty := testkit.Must(device.Alloc(8 * size))(t)
	if err := device.Write(dirty, 0, bytes.Repeat([]byte{1}, dirty.Size())); err != nil {
		t.Fatal(err)
	}
	dirty.Free()
	program := testkit.Must(device.Record(func() error { return cuda.TakeZeros(device, size) }))(t)
	defer program.Free()
	if got := checkZeros(t, device); got != size {
		t.Errorf("a recording has %d bytes of zeros, want %d", got, size)
	}
	if err := cuda.TakeZeros(device, 2*size); err != nil {
		t.Fatal(err)
	}
	if got := checkZeros(t, device); got != 2*size {
		t.Errorf("an operation has %d bytes of zeros, want %d", got, 2*size)
	}
}
