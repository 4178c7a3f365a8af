package cuda_test

import (
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/cuda"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// One device stands for the program that lends, and another borrows.
func TestBorrowedMemoryAndStreamStayTheProgramsOwn(t *testing.T) {
	program := testenv.GPU(t)
	owned := testkit.Must(kernels.NewTensor(program, kernels.BF16, 1, 8))(t)
	address := testkit.Must(cuda.Address(program, owned))(t)
	var options cuda.Options
	testkit.Check(t, cuda.Use(program, func(stream uintptr) error { options.Stream = stream; return nil }))
	device := testenv.GPUWith(t, options)

	before, lent := device.Allocated(), owned
	lent.Buffer = testkit.Must(cuda.Borrow(device, address, owned.Bytes()))(t)
	double := func() error { return device.Add(kernels.Add{A: lent, B: lent, Out: lent}) }
	recorded := testkit.Must(device.Record(double))(t)
	expect := func(want ...float32) {
		t.Helper()
		if got := testkit.Must(kernels.Download[float32](program, owned))(t); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	testkit.Check(t, kernels.Upload(program, owned, []float32{1, 2, 3, 4, 5, 6, 7, 8}))
	testkit.Check(t, double())
	expect(2, 4, 6, 8, 10, 12, 14, 16)
	testkit.Check(t, recorded.Run())

	lent.Buffer.Free()
	kerneltest.Refused(t, double(), "freed")
	if held := device.Allocated(); held != before {
		t.Errorf("the device holds %d bytes, and held %d before it borrowed", held, before)
	}
	for _, wrong := range []uintptr{0, address + 2} {
		_, err := cuda.Borrow(device, wrong, 4)
		kerneltest.Refused(t, err, "multiple of 16")
	}
	testkit.Check(t, device.Close())
	expect(4, 8, 12, 16, 20, 24, 28, 32)
}

func TestOnlyAGPUBorrows(t *testing.T) {
	_, err := cuda.Borrow(cpu.New(), 256, 4)
	kerneltest.Refused(t, err, "cuda.Open")
}
