package cuda_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/cuda"
)

// One binary uses the first GPU where there is one, and the CPU elsewhere.
func ExampleOpen() {
	device, err := cuda.Open(0, cuda.Options{})
	if errors.Is(err, cuda.ErrUnavailable) {
		device = cpu.New()
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Println("running on", device.Info().Name)
	if err := device.Close(); err != nil {
		log.Fatal(err)
	}
}
